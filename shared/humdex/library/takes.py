"""Opens the takes of a query, and slices them into excerpts or into the prefixes of a live search."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import cast

from humdex.audio.decode import read_mono
from humdex.audio.source import open_file
from humdex.core.errors import InputError, TooLongError
from humdex.core.limits import (
    MAX_NOTATION_FILE_BYTES,
    MAX_QUERY_S,
    MAX_RECORDING_S,
    PARTIAL_QUERY_DURATIONS_S,
)
from humdex.ingest.pitch_tracks import is_pitch_track, read_pitch_track
from humdex.melody.line import Contour, Notes, Tune, slice_melody
from humdex.notation.reader import HEAD_BYTES, is_notation, parse_notation
from humdex.pitch.hum import HUM_RATE_HZ, Take, is_melody
from humdex.runtime.arrays import Float32Array
from humdex.validation.options import Audio, SearchOptions, collect_takes

_DEFAULT_EXCERPT_S = 20  # For notation, and for an excerpt without `to_s`.
_OUT_OF_RANGE_MESSAGE = "it ends before the part that was asked for"


def open_takes(query: Audio | Sequence[Audio], options: SearchOptions) -> list[Take]:
    """Return each take of `query`, from `options.from_s` to `options.to_s`. Audio is decoded on first use."""
    sources = collect_takes(query)
    return [
        _open_take(source, options, f"take {number}: " if len(sources) > 1 else "")
        for number, source in enumerate(sources, 1)
    ]


def get_take_duration_s(take: Take) -> float:
    return len(take(HUM_RATE_HZ)) / HUM_RATE_HZ if callable(take) else take.duration_s


def iter_take_prefixes(take: Take) -> Iterator[Take]:
    """Yield the prefix of `take` that each partial query of a live search uses."""
    duration_s = get_take_duration_s(take)
    for prefix_s in PARTIAL_QUERY_DURATIONS_S:
        yield _slice_prefix(take, prefix_s)
        if prefix_s >= duration_s:
            return


def _slice_prefix(take: Take, duration_s: float) -> Take:
    """Return the first `duration_s` seconds of `take`."""
    if callable(take):
        return lambda rate_hz: take(rate_hz)[: round(duration_s * rate_hz)]
    return slice_melody(take, 0, duration_s)


def _open_take(source: Path | bytes, options: SearchOptions, error_prefix: str) -> Take:
    """Return the melody of a pitch track or a notation file, or else a cached decoder of the audio."""
    from_s = options.from_s
    is_excerpt = bool(from_s or options.to_s)
    duration_s = options.to_s - from_s if options.to_s else _DEFAULT_EXCERPT_S
    with _prefix_errors(error_prefix), open_file(source) as file:
        if is_pitch_track(file):
            contour = read_pitch_track(file, max_s=MAX_RECORDING_S if is_excerpt else MAX_QUERY_S)
            return _slice_excerpt(contour, from_s, duration_s) if is_excerpt else contour
        if is_notation(head := file.read(HEAD_BYTES)):
            notes = _parse_main_line(head + file.read(MAX_NOTATION_FILE_BYTES))
            return _slice_excerpt(notes, from_s if is_excerpt else float(notes.onset_s[0]), duration_s)
    decode = (
        partial(_decode_excerpt, source, from_s, duration_s) if is_excerpt else partial(_decode_file, source)
    )
    return cache(_prefix_errors(error_prefix)(decode))


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error


def _parse_main_line(content: bytes) -> Notes:
    """Return the most prominent line in the notation `content`, at the first tempo that gives a melody."""
    [tune] = parse_notation(content, is_query=True) or []
    assert isinstance(tune, Tune)
    max_prominence = max(line.prominence for line in tune.lines)
    variants = [cast(Notes, line.melody) for line in tune.lines if line.prominence == max_prominence]
    return next((notes for notes in variants[:-1] if is_melody(notes.to_contour())), variants[-1])


def _slice_excerpt(melody: Notes | Contour, from_s: float, duration_s: float) -> Notes | Contour:
    """Return `duration_s` seconds of `melody`. Raises InputError if `from_s` is past its end."""
    if from_s >= melody.duration_s:
        raise InputError(_OUT_OF_RANGE_MESSAGE)
    return slice_melody(melody, from_s, duration_s)


def _decode_file(source: Path | bytes, rate_hz: int) -> Float32Array:
    """Return the mono samples of `source` at `rate_hz`. Raises InputError if it exceeds MAX_QUERY_S."""
    try:
        return read_mono(source, rate_hz, max_s=MAX_QUERY_S)
    except TooLongError as error:
        raise InputError(f"{error}; choose a part of it (--from and --to, or from_s and to_s)") from error


def _decode_excerpt(source: Path | bytes, from_s: float, duration_s: float, rate_hz: int) -> Float32Array:
    """Return `duration_s` seconds of `source` at `rate_hz`. Raises InputError if `from_s` is past its end."""
    from humdex.audio.clip import read_clip

    if not len(samples := read_clip(source, start_s=from_s, duration_s=duration_s, rate_hz=rate_hz)):
        raise InputError(_OUT_OF_RANGE_MESSAGE)
    return samples
