"""Convert the messages of a MIDI file to the notes of its pitched parts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_S
from humdex.notation.drums import DrumClassifier
from humdex.notation.midi_events import NOTE_ON, TRACK_NAME, Messages, Track, sample_programs
from humdex.notation.pitch_bends import BendSpans, find_held_bends
from humdex.runtime.arrays import Float32Array, Float64Array
from humdex.text.encoding import decode_text

MAX_PARTS = 512
MAX_NOTES = 500_000
MAX_NOTE_S = 30  # A longer note is stuck.
MAX_UNTERMINATED_NOTE_S = 2.0  # A note without a note-off lasts at most one bar.
CHORD_WINDOW_S = 0.06  # Overlapping notes whose onsets are this close form one (rolled) chord.
FIRST_UNPITCHED_PROGRAM = 115  # General MIDI's wood block, drums and sound effects


@dataclass(frozen=True, eq=False)
class Part:
    """The possibly overlapping notes on one channel of one track.

    The arrays have shape (note count,), sorted by onset. `pitch` is a MIDI note number, and `program` is the
    General MIDI program of most notes.
    """

    name: str
    program: int
    onset_s: Float32Array
    offset_s: Float32Array
    pitch: Float32Array
    velocity: Float32Array


def read_parts(tracks: list[Track]) -> list[Part]:
    """Return the parts of `tracks`, without drums. A channel's sound effects form a separate part."""
    channels = (
        (track, part_messages) for track in tracks for part_messages in _split_by_channel(track.messages)
    )
    sounding_channels = [
        (track, part_messages) for track, part_messages in channels if _is_note_on(part_messages).any()
    ]
    note_count = sum(int(_is_note_on(part_messages).sum()) for _, part_messages in sounding_channels)
    _check_size(len(sounding_channels), note_count)
    all_messages = np.concatenate([track.messages for track in tracks])
    all_messages = all_messages[all_messages["kind"] > NOTE_ON]
    setting_messages = all_messages[np.argsort(all_messages["time"], kind="stable")]
    drum_classifier = DrumClassifier(tracks)
    parts = []
    for track, part_messages in sounding_channels:
        name = _get_track_name(track)
        channel_messages = setting_messages[setting_messages["channel"] == part_messages["channel"][0]]
        note_ons = part_messages[_is_note_on(part_messages)]
        if (is_drum := drum_classifier.classify_notes(note_ons, channel_messages, name)).all():
            continue
        offset_s = _compute_offsets(part_messages)
        is_audible = ~is_drum & (offset_s > note_ons["time"]) & (note_ons["number"] > 0)
        program = sample_programs(part_messages, note_ons["time"]).astype(int)
        for in_group in (program < FIRST_UNPITCHED_PROGRAM, program >= FIRST_UNPITCHED_PROGRAM):
            if (is_selected := in_group & is_audible).any():
                columns = _apply_bends(
                    note_ons[is_selected], offset_s[is_selected], find_held_bends(channel_messages)
                )
                parts.append(Part(name, int(np.bincount(program[is_selected]).argmax()), *columns))
                note_count += len(parts[-1].pitch) - int(is_selected.sum())
                _check_size(len(sounding_channels), note_count)
    if any(part.onset_s[-1] > MAX_NOTATION_S for part in parts):
        raise InputError(f"a MIDI file or a score may last at most {MAX_NOTATION_S // 3600} hours")
    return parts


def _get_track_name(track: Track) -> str:
    """Return the text of the last track name event of `track`, or "" if it has none."""
    return decode_text(
        next((meta.data for meta in reversed(track.meta_events) if meta.kind == TRACK_NAME), b"")
    )


def _check_size(part_count: int, note_count: int) -> None:
    """Raise `InputError` if `part_count` exceeds `MAX_PARTS` or `note_count` exceeds `MAX_NOTES`."""
    if part_count > MAX_PARTS or note_count > MAX_NOTES:
        raise InputError(f"a MIDI file or a score may have at most {MAX_PARTS} parts and {MAX_NOTES:,} notes")


def _split_by_channel(messages: Messages) -> Iterator[Messages]:
    """Yield the subset of `messages` on each channel, in channel order."""
    return (messages[messages["channel"] == channel] for channel in np.unique(messages["channel"]))


def _is_note_on(messages: Messages) -> NDArray[np.bool_]:
    """Return a mask of the note-ons in `messages`. A note-on with velocity 0 is a note-off."""
    return np.asarray((messages["kind"] == NOTE_ON) & (messages["value"] > 0))


def _compute_offsets(messages: Messages) -> Float64Array:
    """Return the offset in seconds of each note-on in `messages`.

    A note without a note-off ends at the next onset, after at most `MAX_UNTERMINATED_NOTE_S`.
    """
    note_messages = messages[messages["kind"] <= NOTE_ON]
    is_note_on = _is_note_on(note_messages)
    note_ons = note_messages[is_note_on]
    onset_s, pitch = note_ons["time"].astype(float), note_ons["number"]
    offset_s = _match_note_offs(note_messages, is_note_on)[is_note_on]
    # Overlapping notes on one key that all have a note-off end in first-in, first-out order.
    ended_indices = np.flatnonzero(np.isfinite(offset_s))
    onset_order, offset_order = (
        ended_indices[np.lexsort((times_s[ended_indices], pitch[ended_indices]))]
        for times_s in (onset_s, offset_s)
    )
    offset_s[onset_order] = offset_s[offset_order]
    next_onset_s = np.append(onset_s, np.inf)[np.searchsorted(onset_s, onset_s + CHORD_WINDOW_S)]
    fallback_duration_s = np.minimum(next_onset_s - onset_s, MAX_UNTERMINATED_NOTE_S)
    fallback_duration_s[np.isinf(next_onset_s)] = np.sort(fallback_duration_s)[len(fallback_duration_s) // 2]
    duration_s = np.where(np.isinf(offset_s), fallback_duration_s, np.minimum(offset_s - onset_s, MAX_NOTE_S))
    return np.asarray(onset_s + duration_s)


def _match_note_offs(note_messages: Messages, is_note_on: NDArray[np.bool_]) -> Float64Array:
    """Return the note-off time in seconds for each of `note_messages`, or infinity if it has none.

    `is_note_on` marks the note-ons. A note-off is paired with the latest note-on of its key, so a missing
    note-off affects no other note.
    """
    times_s, pitch = note_messages["time"], note_messages["number"]
    note_off_s = np.full(len(note_messages), np.inf)
    # Nearly every note-on is followed by its own note-off. Only the others need the loop.
    key_order = np.argsort(pitch, kind="stable")
    on_indices, off_indices = key_order[:-1], key_order[1:]
    is_pair = (
        is_note_on[on_indices]
        & ~is_note_on[off_indices]
        & (pitch[on_indices] == pitch[off_indices])
        & (times_s[on_indices] < times_s[off_indices])
    )
    note_off_s[on_indices[is_pair]] = times_s[off_indices[is_pair]]
    active_by_pitch: dict[int, list[int]] = defaultdict(list)
    paired_indices = np.append(on_indices[is_pair], off_indices[is_pair])
    for index in np.delete(np.arange(len(note_messages)), paired_indices).tolist():
        active_indices = active_by_pitch[pitch[index]]
        if is_note_on[index]:
            active_indices.append(index)
        elif active_indices:
            is_retriggered = len(active_indices) > 1 and times_s[active_indices[-1]] == times_s[index]
            note_off_s[active_indices.pop(-2 if is_retriggered else -1)] = times_s[index]
    return note_off_s


def _apply_bends(note_ons: Messages, offset_s: Float64Array, bends: BendSpans) -> list[Float32Array]:
    """Return onsets, offsets, pitches and velocities in onset order, with one note per held bend.

    `offset_s` has the offset of each of `note_ons`, and `bends` are those of their channel.
    """
    onset_s = note_ons["time"].astype(float)
    first_span_index, span_counts = bends.find_note_spans(onset_s, offset_s)
    segment_counts = np.maximum(span_counts, 1)
    _check_size(1, int(segment_counts.sum()))
    note_index = np.repeat(np.arange(len(note_ons)), segment_counts)
    segment_index = np.arange(len(note_index)) - (np.cumsum(segment_counts) - segment_counts)[note_index]
    span_index = np.where(span_counts > 0, first_span_index, 0)[note_index] + segment_index
    start_s = np.where(segment_index == 0, onset_s[note_index], bends.start_s[span_index])
    end_s = np.where(
        segment_index == segment_counts[note_index] - 1, offset_s[note_index], np.roll(start_s, -1)
    )
    bend_semitones = np.where(span_counts[note_index] > 0, bends.semitones[span_index], 0)
    pitch = np.clip(note_ons["number"][note_index] + bend_semitones, 1, 127)
    order = np.lexsort((-pitch, start_s))
    columns = start_s, end_s, pitch, np.minimum(note_ons["value"][note_index], 127)
    return [column[order].astype(np.float32) for column in columns]
