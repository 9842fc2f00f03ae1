"""Query by humming: the engine and its Python API."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from humdex.core.errors import HumdexError, InputError, LibraryError, SongNotFoundError

if TYPE_CHECKING:
    from humdex.ingest.sources import Source, read_manifest
    from humdex.library.api import Library

__all__ = [
    "HumdexError",
    "InputError",
    "Library",
    "LibraryError",
    "SongNotFoundError",
    "Source",
    "read_manifest",
]

# ONNX Runtime otherwise reports its use to Microsoft. It reads this when it is loaded.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `humdex --help` and the remote client import no database or array library.
_MODULES_BY_EXPORT = {
    "Library": "humdex.library.api",
    "Source": "humdex.ingest.sources",
    "read_manifest": "humdex.ingest.sources",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES_BY_EXPORT:
        raise AttributeError(f"module 'humdex' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_EXPORT[name]), name)
