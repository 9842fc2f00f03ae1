"""Convert the audio inputs of the Python API: a path, bytes, an open file, or (samples, rate)."""

import io
import os
from collections.abc import Iterable, Iterator
from numbers import Real
from pathlib import Path
from typing import IO, Any

from humdex.core.errors import InputError

Samples = tuple[Any, float]
"""An array and its rate in Hz, as `soundfile.read` and `librosa.load` return them."""
Sound = str | os.PathLike[str] | bytes | IO[bytes] | Samples

_BLOCK_BYTES = 2**20
_ACCEPTED_TYPES = "a path, a file's bytes, a file opened with 'rb', or (samples, rate)"


def iter_sounds(value: object) -> Iterable[Any]:
    """Return `value` as an iterable of sounds. Bytes, a file, an array or a pair counts as one sound."""
    is_single = isinstance(value, str | bytes | bytearray | memoryview) or hasattr(value, "read")
    if is_single or _is_array(value) or _is_samples_pair(value) or not isinstance(value, Iterable):
        return [value]
    return value


def convert_to_sources(sounds: object) -> list[Path | bytes]:
    """Apply `convert_to_source` to one sound or to each of several `sounds`."""
    return [convert_to_source(sound) for sound in iter_sounds(sounds)]


def convert_to_source(sound: object) -> Path | bytes:
    """Return `sound` as a path if it is one, and otherwise as the bytes of a file."""
    return Path(sound) if isinstance(sound, str | os.PathLike) else b"".join(read_byte_blocks(sound))


def read_byte_blocks(sound: object) -> Iterator[bytes]:
    """Yield the file content of `sound`, which must not be a path. Samples are encoded as WAV."""
    if isinstance(sound, bytes | bytearray | memoryview):
        yield bytes(sound)
    elif hasattr(sound, "read"):
        yield from _read_file_blocks(sound)
    elif isinstance(sound, tuple | list) and _is_samples_pair(sound):
        from humdex.audio.arrays import encode_array_as_wav

        yield encode_array_as_wav(*sound)
    elif _is_array(sound) or isinstance(sound, Real):
        raise InputError("Samples need their rate. Give them as the pair (samples, rate).")
    else:
        raise InputError(f"Sound must be {_ACCEPTED_TYPES}, not {type(sound).__name__}.")


def get_file_name(sound: object) -> str:
    """Return the name of `sound` if it is an open file, or "". Web frameworks' uploads use `filename`."""
    name = getattr(sound, "filename", None) or getattr(sound, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) and hasattr(sound, "read") else ""


def _is_array(value: object) -> bool:
    """Return whether `value` is a numeric array. An array of paths is treated as a list."""
    return hasattr(value, "__array__") and getattr(getattr(value, "dtype", None), "kind", "f") not in "OUS"


def _is_samples_pair(value: object) -> bool:
    """Return whether `value` is (samples, rate) in either order."""
    return (
        isinstance(value, tuple | list) and len(value) == 2 and any(isinstance(item, Real) for item in value)
    )


def _read_file_blocks(file: Any) -> Iterator[bytes]:
    """Yield the bytes of `file`, rewound if seekable: a file that was just written is at its end."""
    not_binary_error = InputError("The file does not give bytes. Open it with 'rb'.")
    if isinstance(file, io.TextIOBase):
        raise not_binary_error
    try:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        while isinstance(block := file.read(_BLOCK_BYTES), bytes) and block:
            yield block
    except (OSError, ValueError) as error:
        raise InputError(f"The open file cannot be read ({error}). Open it with 'rb'.") from error
    if not isinstance(block, bytes):
        raise not_binary_error
