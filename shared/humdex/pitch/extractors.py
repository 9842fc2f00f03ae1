"""The melody extraction pipelines, by extractor name."""

from collections.abc import Callable, Iterator

import numpy as np

from humdex.audio.constant_q import CQT_RATE_HZ
from humdex.audio.downmix import Downmixer
from humdex.audio.stream import AudioReader
from humdex.core.limits import MAX_RECORDING_S
from humdex.melody.line import Contour
from humdex.pitch.constrained_nccf import track_constrained
from humdex.pitch.dominant_f0 import track_dominant
from humdex.pitch.harmonic_sums import HarmonicAnalyzer
from humdex.pitch.stereo_enhancement import (
    Enhancer,
    enhance_blocks,
    extract_center_by_bin,
    extract_center_by_sample,
)
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ, track_swiftf0
from humdex.results import Extractor
from humdex.runtime.arrays import Float32Array


def read_melody_blocks(
    audio: AudioReader, *, stereo_enhancer: Enhancer | None = None
) -> Iterator[Float32Array]:
    """Yield mono blocks of `audio` at `NEURAL_RATE_HZ`.

    A surround file's center channel, or the output of `stereo_enhancer` for a stereo file, replaces the
    downmix where it preserves the melody.
    """
    center_channel = audio.center_channel
    if center_channel is not None:
        return enhance_blocks(
            audio.read_blocks(NEURAL_RATE_HZ, max_s=MAX_RECORDING_S), lambda block: block[:, center_channel]
        )
    if stereo_enhancer and audio.channel_count == 2:
        return enhance_blocks(audio.read_blocks(NEURAL_RATE_HZ, max_s=MAX_RECORDING_S), stereo_enhancer)
    return audio.read_mono_blocks(NEURAL_RATE_HZ, max_s=MAX_RECORDING_S)


def read_mid_side_blocks(audio: AudioReader) -> Iterator[Float32Array]:
    """Yield (samples, 2) blocks at `NEURAL_RATE_HZ`. The side channel is zero unless `audio` is stereo."""
    if audio.channel_count == 2:
        return map(Downmixer().split_mid_side, audio.read_blocks(NEURAL_RATE_HZ, max_s=MAX_RECORDING_S))
    return (np.column_stack([block, np.zeros_like(block)]) for block in read_melody_blocks(audio))


def _extract_hmm_contour(audio: AudioReader) -> Contour:
    """Return the HMM paper's contour of `audio`, with its harmonic sums and beats."""
    analyzer = HarmonicAnalyzer(NEURAL_RATE_HZ)
    blocks = analyzer.observe_blocks(read_melody_blocks(audio, stereo_enhancer=extract_center_by_sample))
    return analyzer.annotate_contour(track_constrained(blocks))


PIPELINES: dict[Extractor, Callable[[AudioReader], Contour]] = {
    "wavelet": lambda audio: track_dominant(audio.read_mono_blocks(CQT_RATE_HZ, max_s=MAX_RECORDING_S)),
    "hmm": _extract_hmm_contour,
    "swiftf0": lambda audio: track_swiftf0(read_melody_blocks(audio, stereo_enhancer=extract_center_by_bin)),
}
