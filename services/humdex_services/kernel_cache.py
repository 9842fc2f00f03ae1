"""Fills numba's cache from one process, because concurrent writes to it can crash."""

import tempfile
from pathlib import Path
from typing import get_args

import numpy as np

from humdex import Library, Source
from humdex.audio.decode import read_mono
from humdex.audio.wav import encode_wav
from humdex.core.limits import MAX_QUERY_S
from humdex.demo import TUNES_PATH
from humdex.demo.hum import HUM_RATE_HZ, synthesize_demo_hum, synthesize_unmatchable_hum
from humdex.results import Method
from humdex.runtime.jit import install_compile_lock


def warm_up_kernels(compile_lock: Path) -> None:
    """Compile or load the search kernels in this process. `compile_lock` serializes compilation."""
    install_compile_lock(compile_lock)
    compile_kernels()


def compile_kernels() -> None:
    """Compile every kernel, by adding scores and audio to a temporary library and running each method."""
    _, hum = synthesize_demo_hum()
    samples = read_mono(hum, HUM_RATE_HZ, max_s=MAX_QUERY_S)
    with tempfile.TemporaryDirectory() as directory, Library(directory) as library:
        hum_file = library.folder / "hum.wav"
        hum_file.write_bytes(hum)
        library.add(TUNES_PATH)
        for kind in ("hum", "song"):
            library.add(Source(hum_file, title=kind), kind=kind)
        # A song's second hum triggers HMM training.
        quieter_file = library.folder / "quieter.wav"
        quieter_file.write_bytes(encode_wav(samples * np.float32(0.5), HUM_RATE_HZ))
        library.add(Source(quieter_file, title="hum"), kind="hum")
        library.search(synthesize_unmatchable_hum())
        library.search(notes="C D E F G E C G")
        for method in get_args(Method):
            library.search(hum, method=method, overlays=True)
