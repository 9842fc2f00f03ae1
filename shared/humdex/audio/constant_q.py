"""The constant-Q transform (Brown, 1991) of a stream, by `librosa.cqt`."""

from collections.abc import Iterable, Iterator

import numpy as np

from humdex.audio.windows import iter_windows
from humdex.melody.line import MIN_HARMONIC_PITCH, convert_to_hz
from humdex.runtime.arrays import Float32Array

CQT_RATE_HZ = 12800  # so that a hop is 128 samples, and is an integer in every octave
CQT_FRAME_S = 0.01
BINS_PER_SEMITONE = 3
_OCTAVE_COUNT = 6
_OCTAVE_BINS = 12 * BINS_PER_SEMITONE
CQT_PITCHES = (MIN_HARMONIC_PITCH + np.arange(_OCTAVE_COUNT * _OCTAVE_BINS) / BINS_PER_SEMITONE).astype(
    np.float32
)
"""The MIDI pitch at the center of each bin, from D2 to just under D8."""

_CYCLES_PER_FILTER = 24  # the Q: under a semitone wide, and a third of a second long at D2
# librosa's Q is `filter_scale` divided by a bin's relative bandwidth, which is tanh(ln 2 / bins per octave).
_FILTER_SCALE = _CYCLES_PER_FILTER * float(np.tanh(np.log(2) / _OCTAVE_BINS))
# librosa's response to a sinusoid of amplitude 1 is half the square root of the filter's length in samples.
_BIN_GAINS = np.sqrt(_CYCLES_PER_FILTER * CQT_RATE_HZ / convert_to_hz(CQT_PITCHES)) / 2
_HOP_SAMPLES = round(CQT_FRAME_S * CQT_RATE_HZ)
_WINDOW_SAMPLES = 6000 * _HOP_SAMPLES  # 60 s, because librosa rebuilds its filters at every call
_CONTEXT_SAMPLES = 32 * _HOP_SAMPLES


def stream_constant_q(blocks: Iterable[Float32Array]) -> Iterator[Float32Array]:
    """Yield amplitudes with shape (frames, bins) for consecutive mono `blocks` at `CQT_RATE_HZ`."""
    import librosa

    for window, core in iter_windows(blocks, length=_WINDOW_SAMPLES, context=_CONTEXT_SAMPLES):
        spectra = librosa.cqt(
            np.pad(window, (0, 2 * _CONTEXT_SAMPLES)),  # librosa warns about input shorter than its FFT.
            sr=CQT_RATE_HZ,
            hop_length=_HOP_SAMPLES,
            fmin=float(convert_to_hz(CQT_PITCHES)[0]),
            n_bins=len(CQT_PITCHES),
            bins_per_octave=_OCTAVE_BINS,
            filter_scale=_FILTER_SCALE,
            sparsity=0,
        )
        magnitudes = np.abs(spectra.T[core.start // _HOP_SAMPLES : core.stop // _HOP_SAMPLES])
        yield np.asarray(magnitudes / _BIN_GAINS, np.float32)
