"""The PyTorch networks, their optimizer and their ONNX export."""
