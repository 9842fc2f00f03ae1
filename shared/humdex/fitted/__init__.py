"""Fitted coefficients, which `make fit` writes. HUMDEX_FITTED names another folder to read them from."""

import os
import zlib
from functools import cache
from pathlib import Path

SHIPPED = Path(__file__).parent
FITTED = Path(os.environ.get("HUMDEX_FITTED") or SHIPPED)
_OF_THE_INDEX = ("note_model.npz", "vectors.onnx", "cells.npz")


@cache
def index_checksum() -> int:
    """Of the fitted values that shape an index, so that a new fit makes stored indexes stale."""
    return zlib.crc32(b"".join((FITTED / name).read_bytes() for name in _OF_THE_INDEX))
