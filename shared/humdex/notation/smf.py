"""Read a Standard MIDI File (SMF) into tracks of events with times in seconds."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_S
from humdex.notation.midi_events import TEMPO, Track, read_track
from humdex.runtime.arrays import Float64Array

MAX_TRACKS = 512
DEFAULT_BEAT_S = 0.5  # the standard's 120 bpm

TickConverter = Callable[[ArrayLike], Float64Array]  # from ticks to seconds

_HEADER = re.compile(rb"MThd\0\0\0\x06\0(?P<type>[\0-\2])(?P<tracks>..)(?P<division>..)", re.DOTALL)
_END_OF_TRACK = b"\xff\x2f\0"
_CHUNK_HEADER_BYTES = 8
_TEMPO_BYTES = 3
_TAR_MAGIC_OFFSET = 257


def is_midi(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, has a MIDI header that is not inside an archive."""
    is_archive = head.startswith((b"PK\3\4", b"Rar!")) or head.startswith(b"ustar", _TAR_MAGIC_OFFSET)
    return head.startswith(b"MThd") or (bool(_HEADER.search(head)) and not is_archive)


def read_smf(data: bytes) -> tuple[list[Track], str]:
    """Return the tracks in `data` and a description of any corruption, or "".

    Raises `InputError` if the header is invalid or there are no tracks.
    """
    header = _HEADER.search(data)
    if header is None:
        raise InputError("the MIDI header is damaged")
    if header["type"] == b"\2":
        raise InputError("MIDI type 2 (separate patterns) is not supported; save it as type 0 or 1")
    next_header = _HEADER.search(data, header.end())  # The tracks of a concatenated file are ignored.
    tracks = _read_tracks(data[: next_header.start()] if next_header else data, header.end())
    if not tracks:
        raise InputError("the MIDI file has no tracks")
    convert_ticks = _read_timing(header["division"], tracks)
    return [_convert_track_times(track, convert_ticks) for track in tracks], _describe_corruption(
        tracks, int.from_bytes(header["tracks"])
    )


def _read_tracks(data: bytes, position: int) -> list[Track]:
    """Parse the track chunks in `data` from byte offset `position`, with times in ticks.

    Chunks are found by signature: real files have wrong track counts and chunk sizes, padding and truncation.
    """
    tracks: list[Track] = []
    while 0 <= (position := data.find(b"MTrk", position)) <= len(data) - _CHUNK_HEADER_BYTES:
        if len(tracks) == MAX_TRACKS:
            raise InputError(f"a MIDI file may have at most {MAX_TRACKS} tracks")
        start = position + _CHUNK_HEADER_BYTES
        position = declared_end = start + int.from_bytes(data[position:start].removeprefix(b"MTrk"))
        if not data.startswith(_END_OF_TRACK, declared_end - len(_END_OF_TRACK)):
            next_chunk_offset = data.find(b"MTrk", start)
            position = len(data) if next_chunk_offset < 0 else next_chunk_offset
        body = data[start:position]
        track = read_track(body)
        is_truncated = position < declared_end and _END_OF_TRACK not in body
        tracks.append(replace(track, is_intact=False) if is_truncated else track)
    return tracks


def _describe_corruption(tracks: list[Track], declared_count: int) -> str:
    """Describe the corrupt `tracks` and any shortfall from the header's `declared_count`, or return ""."""
    corrupt_track_numbers = [number for number, track in enumerate(tracks, 1) if not track.is_intact]
    descriptions = []
    if corrupt_track_numbers:
        subject_suffix = (
            f" and {len(corrupt_track_numbers) - 1} more are" if len(corrupt_track_numbers) > 1 else " is"
        )
        descriptions.append(f"track {corrupt_track_numbers[0]}{subject_suffix} damaged or cut short")
    if len(tracks) < declared_count:
        descriptions.append(f"the file has only {len(tracks)} of its {declared_count} tracks")
    return ", and ".join(descriptions)


def _read_timing(division: bytes, tracks: list[Track]) -> TickConverter:
    """Return the tick converter for the header's 2-byte `division` and the tempo events of `tracks`."""
    is_smpte = division[0] >= 0x80
    ticks_per_beat = division[1] if is_smpte else int.from_bytes(division)
    if ticks_per_beat == 0:
        raise InputError("the MIDI header gives a time division of zero")
    if is_smpte:  # SMPTE time is absolute: treat each frame as a beat and ignore tempo events.
        frames_per_s = 256 - division[0]
        tempo_map = {0.0: 1 / (29.97 if frames_per_s == 29 else frames_per_s)}
    else:
        tempo_events = (meta for track in tracks for meta in track.meta_events if meta.kind == TEMPO)
        tempo_changes = ((meta.time, int.from_bytes(meta.data[:_TEMPO_BYTES])) for meta in tempo_events)
        tempo_map = {0.0: DEFAULT_BEAT_S} | {
            tick: beat_us / 1e6 for tick, beat_us in tempo_changes if beat_us
        }
    return build_tick_converter(tempo_map, ticks_per_beat)


def build_tick_converter(tempo_map: dict[float, float], ticks_per_beat: int) -> TickConverter:
    """Return a function that converts ticks to seconds, at a resolution of `ticks_per_beat`.

    `tempo_map` maps tick 0, and the tick of each tempo change, to the seconds per beat from that tick.
    """
    change_ticks, beat_s = np.array(sorted(tempo_map.items())).T.copy()
    tick_s = beat_s / ticks_per_beat
    change_times_s = np.append(0, np.cumsum(np.diff(change_ticks) * tick_s[:-1]))

    def convert_ticks(ticks: ArrayLike) -> Float64Array:
        change_index = np.searchsorted(change_ticks, ticks, side="right") - 1
        return np.asarray(
            change_times_s[change_index] + (ticks - change_ticks[change_index]) * tick_s[change_index]
        )

    return convert_ticks


def _convert_track_times(track: Track, convert_ticks: TickConverter) -> Track:
    """Return `track` with its times converted from ticks to seconds by `convert_ticks`."""
    messages = track.messages.copy()
    messages["time"] = convert_ticks(messages["time"])
    if not track.is_intact:  # Corrupt bytes parsed as a delta time must not trigger the duration limit.
        messages = messages[messages["time"] <= MAX_NOTATION_S]
    times_s = convert_ticks([meta.time for meta in track.meta_events]).tolist()
    meta_events = [
        meta._replace(time=time_s) for meta, time_s in zip(track.meta_events, times_s, strict=True)
    ]
    return replace(track, messages=messages, meta_events=meta_events)
