"""Read a MIDI or KAR file into monophonic lines, ranked by how likely each is the melody."""

import math
from itertools import chain

import numpy as np

from humdex.core.errors import InputError
from humdex.melody.line import Line, Notes, SourceType, Tune
from humdex.notation.chorale import find_soprano_by_name, find_soprano_by_texture
from humdex.notation.karaoke import read_karaoke
from humdex.notation.parts import FIRST_UNPITCHED_PROGRAM, Part, read_parts
from humdex.notation.prominence import NAME_WEIGHT, compute_melody_score, is_named_melody
from humdex.notation.skyline import extract_skylines
from humdex.notation.smf import read_smf
from humdex.notation.text import normalize_title
from humdex.runtime.arrays import Float32Array

MIN_NOTES = 6  # A shorter line is a fill or a sound effect.
DOUBLING_TOLERANCE_S = 0.08  # A part that doubles another is often slightly delayed.
# Log-odds are divided by this temperature, because people also hum riffs and bass lines.
SCORE_TEMPERATURE = 4.0
MIN_MELODY_NOTE_FRACTION = 0.15  # of the longest line's note count; set by judgement
_NO_SYLLABLES = np.zeros(0, np.float32)


def read_midi(data: bytes) -> Tune:
    """Return a tune with one line per distinct pitched part of `data`, the likeliest melody first.

    Raises `InputError` if the file is invalid or has no melodic line.
    """
    tracks, corruption = read_smf(data)
    parts = read_parts(tracks)
    melodic_lines = find_melodic_lines(parts)
    if corruption and not melodic_lines:
        raise InputError(f"no tune can be read from the MIDI file: {corruption}")
    if not parts:
        raise InputError("the MIDI file has no notes other than drums")
    if not melodic_lines:
        raise build_no_melody_error(parts)
    pitched_lines = [(notes, part) for notes, part in melodic_lines if part.program < FIRST_UNPITCHED_PROGRAM]
    karaoke = read_karaoke(tracks)
    lines = rank_lines(pitched_lines or melodic_lines, karaoke.syllable_s)
    warning = corruption and f"Some notes may be missing: {corruption}."
    return Tune(lines, "midi", karaoke.title, karaoke.artist, lyrics=karaoke.lyrics, warning=warning)


def find_melodic_lines(parts: list[Part]) -> list[tuple[Notes, Part]]:
    """Return each melodic skyline of `parts`, paired with its part."""
    return [(notes, part) for part in parts for notes in extract_skylines(part) if is_melodic(notes)]


def build_no_melody_error(parts: list[Part]) -> InputError:
    """Return the error for `parts` in which no line is melodic."""
    max_note_count = max((len(notes.pitch) for part in parts for notes in extract_skylines(part)), default=0)
    return InputError(
        f"no melody found: a part needs at least {MIN_NOTES} notes on 2 pitches, "
        f"and the longest has {max_note_count}{' on 1 pitch' if max_note_count >= MIN_NOTES else ''}"
    )


def is_melodic(notes: Notes) -> bool:
    """Return whether `notes` has at least `MIN_NOTES` notes and two pitches."""
    return len(notes.pitch) >= MIN_NOTES and bool(notes.pitch.min() < notes.pitch.max())


def rank_lines(
    candidates: list[tuple[Notes, Part]], syllable_s: Float32Array = _NO_SYLLABLES, *, is_score: bool = False
) -> tuple[Line, ...]:
    """Return `candidates` as lines in descending prominence, without doublings of a higher-ranked line.

    Prominence = exp((score - best score) / `SCORE_TEMPERATURE`). `syllable_s` has the lyrics' times in
    seconds. With `is_score`, the candidates are staves from the top down, and the top staff is preferred.
    """
    scores = [0.0]
    if len(candidates) > 1:
        song_duration_s = max(notes.duration_s for notes, _ in candidates)
        scores = [
            compute_melody_score(notes, part, syllable_s, song_duration_s) for notes, part in candidates
        ]
        melody_index = find_soprano_by_name([part.name for _, part in candidates])
        if melody_index is None:
            melody_index = _find_melody_staff(candidates) if is_score else find_soprano_by_texture(candidates)
        if melody_index is not None:
            scores[melody_index] = max(
                scores[melody_index], max(np.delete(scores, melody_index)) + NAME_WEIGHT
            )
    best_score = max(scores)
    lines = []
    onsets_by_intervals: dict[bytes, list[Float32Array]] = {}
    for score, (notes, part) in sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0]):
        relative_onsets_s = notes.onset_s - notes.onset_s[0]
        seen_onsets_s = onsets_by_intervals.setdefault(np.diff(notes.pitch).tobytes(), [])
        if all(
            np.abs(relative_onsets_s - other_onsets_s).max() > DOUBLING_TOLERANCE_S
            for other_onsets_s in seen_onsets_s
        ):
            seen_onsets_s.append(relative_onsets_s)
            prominence = math.exp((score - best_score) / SCORE_TEMPERATURE)
            lines.append(Line(notes, SourceType.WRITTEN, normalize_title(part.name), prominence))
    return tuple(lines)


def _find_melody_staff(candidates: list[tuple[Notes, Part]]) -> int:
    """Return the index of the first of `candidates` named as the melody, or else the first not sparse."""
    note_counts = [len(notes.pitch) for notes, _ in candidates]
    named_indices = (index for index, (_, part) in enumerate(candidates) if is_named_melody(part.name))
    dense_indices = (
        index
        for index, count in enumerate(note_counts)
        if count >= MIN_MELODY_NOTE_FRACTION * max(note_counts)
    )
    return next(chain(named_indices, dense_indices))
