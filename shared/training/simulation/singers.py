"""The parameters of a simulated singer, and their distributions.

The ranges were set by judgement, from plots of real hums and recordings. They are deliberately wide, so that
the training data covers every kind of singer.
"""

from typing import NamedTuple

from numpy.random import Generator


class Singer(NamedTuple):
    """Pitch values are in semitones. Probabilities are per note, and other values are spreads or means.

    The defaults perform a score as written.
    """

    change_probability: float = 0.0
    """That a note is dropped, split, shifted in time or sung at another pitch."""
    slur_probability: float = 0.0
    """That a repeated note merges with the previous one, as it does without lyrics."""
    tempo_drift: float = 0.0
    onset_jitter_s: float = 0.0
    long_note_scale: float = 1.0
    """Scales the part of a note or rest that exceeds the long-note threshold."""
    interval_scale: float = 1.0
    mistuning: float = 0.0
    key_drift: float = 0.0
    glide_s: float = 0.001
    scoop: float = 0.0
    """How far below its pitch a note starts."""
    scoop_s: float = 0.07
    swoop_probability: float = 0.0
    """That a phrase starts far below its first note."""
    pitch_jitter: float = 0.0
    vibrato: float = 0.0
    gap_probability: float = 1.0
    gap_s: float = 0.02
    attack_db: float = 0.0
    level_jitter_db: float = 0.0
    legato_s: float = 0.0
    """The previous note is extended over any rest shorter than this."""


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Sample a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(low * (high / low) ** rng.random())


def sample_amateur(rng: Generator) -> Singer:
    """Sample an untrained singer, who may deviate in notes, tempo and key."""
    error_scale = sample_log_uniform(rng, 0.4, 1.6)
    return Singer(
        change_probability=sample_log_uniform(rng, 0.008, 0.25),
        slur_probability=max(rng.uniform(-1, 1), 0),
        tempo_drift=sample_log_uniform(rng, 0.008, 0.04),
        onset_jitter_s=sample_log_uniform(rng, 0.015, 0.05),
        long_note_scale=min(rng.uniform(0.3, 1.9), 1.05),
        interval_scale=1.03 - min(rng.exponential(0.08 * error_scale), 0.45),
        mistuning=error_scale * sample_log_uniform(rng, 0.2, 0.4),
        key_drift=error_scale * sample_log_uniform(rng, 0.06, 0.22),
        glide_s=sample_log_uniform(rng, 0.012, 0.05),
        scoop=sample_log_uniform(rng, 0.2, 1.6),
        swoop_probability=max(rng.uniform(-0.8, 0.8), 0),
        pitch_jitter=sample_log_uniform(rng, 0.08, 0.3),
        vibrato=rng.exponential(0.08),
        gap_probability=rng.uniform(0, 0.9),
        gap_s=sample_log_uniform(rng, 0.03, 0.11),
        attack_db=sample_log_uniform(rng, 3, 16),
        level_jitter_db=rng.uniform(0.7, 2.5),
        legato_s=sample_log_uniform(rng, 0.1, 0.9),
    )


def sample_professional(rng: Generator) -> Singer:
    """Sample a singer who holds the backing's tempo and key, but ornaments each note more."""
    return sample_amateur(rng)._replace(
        change_probability=sample_log_uniform(rng, 0.01, 0.1),
        slur_probability=rng.uniform(0, 0.3),
        tempo_drift=0.0,
        long_note_scale=1.0,
        interval_scale=1.0,
        mistuning=sample_log_uniform(rng, 0.12, 0.4),
        key_drift=0.0,
        glide_s=sample_log_uniform(rng, 0.012, 0.05),
        scoop=sample_log_uniform(rng, 0.25, 1.8),
        scoop_s=sample_log_uniform(rng, 0.05, 0.11),
        swoop_probability=max(rng.uniform(-0.25, 0.25), 0),
        pitch_jitter=sample_log_uniform(rng, 0.12, 0.4),
        vibrato=rng.uniform(0, 0.6),
        gap_probability=rng.uniform(0.1, 0.7),
        gap_s=sample_log_uniform(rng, 0.03, 0.09),
        level_jitter_db=rng.uniform(1, 3.5),
        legato_s=rng.uniform(0.1, 0.5),
    )


def sample_instrument(rng: Generator) -> Singer:
    """Sample a performer with exact pitch, whose notes may follow a different transcription."""
    return Singer(change_probability=sample_log_uniform(rng, 0.01, 0.2), gap_s=rng.uniform(0.01, 0.04))
