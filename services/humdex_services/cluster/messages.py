"""JSON encoding of the arrays that a search pass sends to a shard and receives. Shortlists are not sent."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Any

import numpy as np

from humdex.index.frames import Frames
from humdex.match.candidates import Alignments

EncodedArrays = list[tuple[str, tuple[int, ...], str]]


def encode_arrays(record: Frames | Alignments) -> EncodedArrays:
    """Return each array of `record` as (dtype, shape, base64 bytes)."""
    return [(column.dtype.str, column.shape, b64encode(column.tobytes()).decode()) for column in record]


def decode_arrays(arrays: EncodedArrays) -> Iterable[Any]:
    """Return a writable array for each item of `arrays`, as encoded by `encode_arrays`."""
    return (
        np.frombuffer(b64decode(content), dtype).reshape(shape).copy() for dtype, shape, content in arrays
    )
