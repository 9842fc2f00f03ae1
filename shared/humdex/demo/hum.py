"""Synthesize hums of the demo tunes."""

import numpy as np

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.ingest.tunes import read_tunes
from humdex.melody.line import Notes, Tune

HUM_RATE_HZ = 16000
_NOISE_RMS = 0.02  # High enough for `is_noisy`, and too low to mask the melody.


def synthesize_demo_hum(
    title: str | None = None, *, transpose: float = -12, tempo_ratio: float = 1
) -> tuple[str, bytes]:
    """Return the title of a demo tune, by default the first, and a WAV file of a hum of it.

    `transpose` is in semitones, and a `tempo_ratio` above 1 is faster than written.
    """
    title, notes = _load_demo_tune(title)
    samples = synthesize_hum(notes, transpose=transpose, tempo_ratio=tempo_ratio, rate_hz=HUM_RATE_HZ)
    return title, encode_wav(samples, HUM_RATE_HZ)


def synthesize_unmatchable_hum() -> bytes:
    """Return a WAV file of a reversed, noisy hum. It matches no song, so a search runs every pass."""
    samples = synthesize_hum(_load_demo_tune(None)[1], transpose=-12, rate_hz=HUM_RATE_HZ)
    noise = np.random.default_rng(0).normal(0, _NOISE_RMS, len(samples)).astype(np.float32)
    return encode_wav(samples[::-1] + noise, HUM_RATE_HZ)


def _load_demo_tune(title: str | None) -> tuple[str, Notes]:
    """Return the title and notes of the demo tune `title`, or of the first if it is None."""
    tunes = (tune for tune in read_tunes(TUNES_PATH, None) if isinstance(tune, Tune))
    tune = next(tune for tune in tunes if title in (None, tune.title))
    notes = tune.lines[0].melody
    assert isinstance(notes, Notes)
    return tune.title, notes
