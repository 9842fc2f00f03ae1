"""The quantizer of embeddings and the centroids of the inverted lists, which all libraries share.

`shared/training/steps/codebook.py` trains both.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from humdex.fitted import FITTED
from humdex.index.embeddings import DIMENSIONS
from humdex.runtime.arrays import Float32Array, Int8Array, Int16Array
from humdex.runtime.simd import LANES

PRODUCT_PER_LOG_ODDS = 256
"""The inner product of codes that equals a log-odds of 1. An int16 then holds twice the log-odds of the worst
pairs.
"""
SPREAD_STEPS = 4
_MAX_CODE = 127
_MAX_OFFSET_LOG_ODDS = 100


class Codebook(NamedTuple):
    """The trained arrays of `cells.npz`."""

    centre: Float32Array
    to_code: Float32Array
    """Whitens an embedding, so that quantization error costs the same in any direction and a coordinate fills
    a byte.
    """
    to_probe: Float32Array
    centroids: Int8Array
    """In the layout of `to_simd_blocks`."""
    spreads: Int16Array
    """Per inverted list, the RMS coordinate distance of its codes from the centroid, times `SPREAD_STEPS`."""

    def encode_songs(self, embeddings: Float32Array) -> Int8Array:
        """Quantize song `embeddings`, shape (windows, `DIMENSIONS`), to int8 codes of the same shape."""
        codes = np.einsum("vi,ij->vj", embeddings - self.centre, self.to_code)  # BLAS would start threads.
        return np.asarray(np.rint(codes).clip(-_MAX_CODE, _MAX_CODE), np.int8)

    def encode_probes(self, embeddings: Float32Array) -> tuple[Int16Array, Int16Array]:
        """Quantize hum `embeddings`, shape (windows, `DIMENSIONS`), to int16 probes and one offset for each.

        `code @ probe + offset` is the log-odds of a match times `PRODUCT_PER_LOG_ODDS`.
        """
        probes = np.rint(embeddings @ self.to_probe)
        offsets = (embeddings @ self.centre).clip(-_MAX_OFFSET_LOG_ODDS, _MAX_OFFSET_LOG_ODDS)
        return probes.astype(np.int16), (offsets * PRODUCT_PER_LOG_ODDS).astype(np.int16)


@cache
def load_codebook() -> Codebook:
    """Load the trained codebook, once per process."""
    with np.load(FITTED / "cells.npz") as arrays:
        codebook = Codebook(**arrays)
    codebook.centroids.flags.writeable = False
    return codebook


def to_simd_blocks(codes: Int8Array) -> Int8Array:
    """Reshape `codes`, shape (codes, `DIMENSIONS`), to read-only (blocks, `DIMENSIONS`, `LANES`).

    One SIMD operation then handles one coordinate of a whole block. The last block is zero-padded.
    """
    padded = np.pad(codes, ((0, -len(codes) % LANES), (0, 0)))
    blocks = np.ascontiguousarray(padded.reshape(-1, LANES, DIMENSIONS).transpose(0, 2, 1))
    blocks.flags.writeable = False
    return blocks
