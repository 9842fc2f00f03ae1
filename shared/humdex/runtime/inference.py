"""Inference with ONNX Runtime."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from humdex.runtime.arrays import Float32Array


def run_network(file: Path, inputs: Float32Array) -> Float32Array:
    """Run the ONNX network in `file` on `inputs` in one thread, and return its first output."""
    session = _get_session(file, os.getpid())
    output: Float32Array = session.run(None, {session.get_inputs()[0].name: inputs})[0]
    return output


@cache
def _get_session(file: Path, process_id: int) -> Any:
    """Return the session for `file`. `process_id` is a cache key, because a session is not fork-safe."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would be recomputed for each input length.
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
