"""Array types and helpers for numba, SIMD and ONNX Runtime."""
