"""Choose the tempos at which a score is stored. A search matches about 0.5 to 2 times a stored tempo."""

from dataclasses import replace

import numpy as np

from humdex.melody.line import Line, Notes, Tune

# Together these rates cover 1 note per second (a slow air) to 12 (a reel).
_SLOW_NOTES_PER_S = 2.6
_FAST_NOTES_PER_S = 6.0
_MAX_INTERVAL_RATIO = 8  # to the median inter-onset interval; a longer one is a rest, unrelated to tempo
_PRACTICE_NOTES_PER_S = 2.5  # the rate at which a learner plays


def add_tempo_variants(tune: Tune, *, has_tempo: bool) -> Tune:
    """Return `tune` with its lines at the tempos to index.

    With `has_tempo`, the lines are unchanged, and a slow copy of the main line is added if a practice tempo
    would not match it. Otherwise all lines are scaled to a slow tempo, and a fast copy of the main line is
    added.
    """
    main_line, *other_lines = tune.lines
    notes_per_s = _compute_note_rate(main_line)
    if has_tempo:
        if notes_per_s <= 2 * _PRACTICE_NOTES_PER_S:
            return tune
        slow_line = _scale_line(main_line, notes_per_s / _SLOW_NOTES_PER_S, "slowly")
        return replace(tune, lines=(*tune.lines, slow_line))
    slow_lines = [_scale_line(line, notes_per_s / _SLOW_NOTES_PER_S) for line in (main_line, *other_lines)]
    return replace(tune, lines=(*slow_lines, _scale_line(main_line, notes_per_s / _FAST_NOTES_PER_S, "fast")))


def _compute_note_rate(line: Line) -> float:
    """Return the mean note rate of `line` in notes per second, with long rests clipped."""
    assert isinstance(line.melody, Notes)
    if not len(onset_intervals_s := np.diff(line.melody.onset_s)):
        return _SLOW_NOTES_PER_S
    return float(1 / np.minimum(onset_intervals_s, _MAX_INTERVAL_RATIO * np.median(onset_intervals_s)).mean())


def _scale_line(line: Line, time_scale: float, name_suffix: str = "") -> Line:
    """Return `line` with its times multiplied by `time_scale` and `name_suffix` appended to its name."""
    notes = line.melody
    assert isinstance(notes, Notes)
    scaled_notes = Notes(
        notes.onset_s * np.float32(time_scale), notes.offset_s * np.float32(time_scale), notes.pitch
    )
    return replace(line, melody=scaled_notes, name=", ".join(filter(None, (line.name, name_suffix))))
