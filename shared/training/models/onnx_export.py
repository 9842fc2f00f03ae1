"""Export of networks to ONNX, so that the engine does not depend on PyTorch."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn


def export_network(
    network: nn.Module, example_input: torch.Tensor, output_path: Path, *, dynamic_axes: Sequence[int]
) -> None:
    """Trace `network` on `example_input` into `output_path`. The input's `dynamic_axes` take any length."""
    axis_names = {"inputs": {axis: f"axis_{axis}" for axis in dynamic_axes}}
    torch.onnx.export(
        network.eval(),
        example_input,
        output_path,
        input_names=["inputs"],
        dynamic_axes=axis_names,
        dynamo=False,
    )
