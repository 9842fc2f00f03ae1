"""Reading the tunes of a pitch track, a notation file or an audio file.

The decoder and the compiled trackers are imported where they are used, since notation needs none of them.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from humdex.audio.source import AudioSource, open_file
from humdex.core.errors import NO_MELODY_MESSAGE, InputError, NoMelodyError
from humdex.core.limits import MAX_RECORDING_S, MAX_SOLO_S
from humdex.ingest.pitch_tracks import is_pitch_track, read_pitch_track
from humdex.melody.line import Contour, Line, SourceType, Tune
from humdex.notation.reader import read_notation
from humdex.pitch.loudest_partial import is_electronic, track_loudest_partial
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ
from humdex.results import Extractor, Kind, Track
from humdex.runtime.arrays import Float32Array

if TYPE_CHECKING:
    from humdex.audio.stream import AudioReader
    from humdex.pitch.hum import Take

PITCH_TRACK_EXTRACTOR = "pitch-track"
NETWORK_EXTRACTOR = "network-3"  # For a new network, increment it and update `extraction_queries`.

# These thresholds are not trained.
_MAX_SOLO_PITCH_HZ = 4000.0  # About a piano's highest note. Ring tones go far higher than voices.
_MIN_SOLO_PERIODIC_FRACTION = 0.85  # Monophonic audio is periodic except at attacks and breaths.
_MIN_VOICED_S = 0.5  # A shorter line has at most two notes.
_MIN_PROMINENCE = 0.2  # A line that is voiced for 4% as long as the main line is mostly tracking errors.
_BACKING_PROMINENCE = 0.5  # Between `_MIN_PROMINENCE` and the vocal line's 1.
_AUDIBLE_AMPLITUDE = 0.001  # -60 dBFS
_MIN_AUDIBLE_S = 10  # A file without a melody is stored only if it is audible for this long.

_ExtractedLine = tuple[str, Line]
"""The name of an extractor, and a line that it produced."""


def read_tunes(
    source: AudioSource, kind: Kind | None, extractor: Extractor = "best", tracks: Sequence[Track] = ()
) -> list[Tune | InputError]:
    """Return a tune or an error for each piece in `source`, or one error if the whole file is unusable.

    `extractor` applies to audio unless `kind` is "hum", which is tracked like a query. Audio gives an
    unnamed tune for each of `tracks`.
    """
    try:
        with open_file(source) as file:  # Rejects a pipe, on which a reader would block indefinitely.
            if is_pitch_track(file):
                return [_read_pitch_track(file, kind)]
        tunes = read_notation(open_file(source))
        return [*_read_audio(source, kind, extractor, tracks)] if tunes is None else tunes
    except InputError as error:
        return [error]


def _read_pitch_track(file: BinaryIO, kind: Kind | None) -> Tune:
    if kind == "hum":
        line = _track_hum(read_pitch_track(file, max_s=MAX_SOLO_S))
    else:
        line = Line(read_pitch_track(file, max_s=MAX_RECORDING_S), SourceType.MIX)
    if not _has_melody(line):
        raise InputError(f"the pitch track is voiced for under {_MIN_VOICED_S} s")
    return Tune((line,), PITCH_TRACK_EXTRACTOR)


def _read_audio(
    source: AudioSource, kind: Kind | None, extractor: Extractor, tracks: Sequence[Track]
) -> Iterator[Tune]:
    """Yield a tune for each of `tracks` if they have time spans, and otherwise one for all of `source`."""
    from humdex.audio.decode import open_audio, read_mono

    with open_audio(source) as audio:
        if kind == "hum":
            yield Tune((_track_hum(partial(read_mono, source, max_s=MAX_SOLO_S)),), "nccf")
        elif any(track.start_s or track.end_s for track in tracks):
            spans_s = [(track.start_s, track.end_s) for track in tracks]
            for track_audio in audio.split_spans(spans_s, max_s=MAX_RECORDING_S):
                yield _read_recording(track_audio, extractor, min_audible_s=0)
        else:
            yield _read_recording(audio, extractor, min_audible_s=_MIN_AUDIBLE_S)


def _read_recording(audio: AudioReader, extractor: Extractor, *, min_audible_s: float) -> Tune:
    """Extract the melody lines of `audio` with `extractor`.

    Without any, return a tune with no lines, or raise NoMelodyError if under `min_audible_s` is audible.
    """
    from humdex.pitch.extractors import PIPELINES, read_mid_side_blocks

    audible_s = 0.0

    def measure_audible_time(blocks: Iterable[Float32Array]) -> Iterator[Float32Array]:
        nonlocal audible_s
        for block in blocks:
            audible_s += np.count_nonzero(abs(block[:, 0]) > _AUDIBLE_AMPLITUDE) / NEURAL_RATE_HZ
            yield block

    if extractor == "best":
        extracted_lines = _track_by_signal_type(measure_audible_time(read_mid_side_blocks(audio)))
    else:
        extracted_lines = [(extractor, Line(PIPELINES[extractor](audio), SourceType.MIX))]
    if melody_lines := [(name, line) for name, line in extracted_lines if _has_melody(line)]:
        return Tune(tuple(line for _, line in melody_lines), _join_extractor_names(melody_lines))
    if audible_s < min_audible_s:
        raise NoMelodyError(NO_MELODY_MESSAGE)
    return Tune((), _join_extractor_names(extracted_lines), warning="It has no melody that a hum could find.")


def _join_extractor_names(extracted_lines: Iterable[_ExtractedLine]) -> str:
    return "+".join(dict.fromkeys(name for name, _ in extracted_lines))


def _track_hum(take: Take) -> Line:
    """Return the solo line of `take`, tracked like a query. Raise InputError if it has no melody."""
    from humdex.pitch.hum import is_melody, track_take

    if not is_melody(contour := track_take(take)):
        raise InputError("no melody was heard: the audio is silent, only noise, one steady tone or too short")
    return Line(contour, SourceType.SOLO)


def _has_melody(line: Line) -> bool:
    """Return whether `line` is a contour that is voiced for at least `_MIN_VOICED_S`."""
    contour = line.melody
    return (
        isinstance(contour, Contour)
        and int(np.count_nonzero(contour.pitch)) * contour.frame_s >= _MIN_VOICED_S
    )


def _track_by_signal_type(blocks: Iterator[Float32Array]) -> list[_ExtractedLine]:
    """Track `blocks` of mid and side samples at `NEURAL_RATE_HZ`, and return the lines, the main line first.

    Audio over `MAX_SOLO_S` is a mix. Shorter audio is classified as monophonic, electronic or a mix.
    """
    from humdex.audio.periodicity import compute_periodic_fraction

    buffered_blocks: list[Float32Array] = [np.zeros((0, 2), np.float32)]
    buffered_s = 0.0
    for block in blocks:
        buffered_blocks.append(block)
        buffered_s += len(block) / NEURAL_RATE_HZ
        if buffered_s > MAX_SOLO_S:
            return _track_mix(chain(buffered_blocks, blocks))
    samples = np.concatenate([block[:, 0] for block in buffered_blocks])
    if compute_periodic_fraction(samples, NEURAL_RATE_HZ) >= _MIN_SOLO_PERIODIC_FRACTION:
        from humdex.pitch.nccf import track_nccf

        contour = track_nccf(samples, NEURAL_RATE_HZ, max_hz=_MAX_SOLO_PITCH_HZ)
        return [("nccf", Line(contour, SourceType.SOLO))]
    mix_lines = _track_mix(buffered_blocks)
    if not is_electronic(samples, NEURAL_RATE_HZ):
        return mix_lines
    contour = track_loudest_partial(samples, NEURAL_RATE_HZ)
    if mix_lines[0][1].name == "voice":  # A voice over a synthesizer is still the main line.
        return [*mix_lines, ("partial", Line(contour, SourceType.MIX, "loudest", _BACKING_PROMINENCE))]
    return [("partial", Line(contour, SourceType.MIX, "loudest")), *mix_lines]


def _track_mix(blocks: Iterable[Float32Array]) -> list[_ExtractedLine]:
    """Return the vocal and lead lines of `blocks` that reach `_MIN_PROMINENCE`, the more prominent first.

    Prominence = sqrt((voiced frames + 1) / (voiced frames of the more voiced line + 1)).
    """
    from humdex.pitch.recording import track_recording

    contours = dict(zip(("voice", "lead"), track_recording(blocks), strict=True))
    voiced_counts = {name: np.count_nonzero(contour.pitch) + 1 for name, contour in contours.items()}
    max_count = max(voiced_counts.values())
    lines = [
        Line(contours[name], SourceType.MIX, name, (count / max_count) ** 0.5)
        for name, count in voiced_counts.items()
    ]
    lines.sort(key=lambda line: -line.prominence)
    return [(NETWORK_EXTRACTOR, line) for line in lines if line.prominence >= _MIN_PROMINENCE]
