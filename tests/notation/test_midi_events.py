"""Detection of MIDI files, and parsing of their timing and note events."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.midi_builders import (
    BEAT_TICKS,
    MELODY_PITCHES,
    assert_reads_melody,
    build_message,
    build_meta_event,
    build_midi_file,
    build_notes,
    build_sysex,
    read_line_pitches,
)

from humdex.notation.midi import read_midi
from humdex.notation.reader import read_notation


@pytest.mark.parametrize("prefix", [b"", b"RIFF\0\0\0\0RMIDdata\0\0\0\0", bytes(128)])
def test_midi_is_detected_by_content(tmp_path, prefix):
    path = tmp_path / "song.mp3"
    path.write_bytes(
        prefix + build_midi_file(build_meta_event(3, b"Piano") + build_notes(MELODY_PITCHES)) + b"\x1a\x1a"
    )
    (tune,) = read_notation(path)
    (line,) = tune.lines
    assert (tune.extractor, tune.title, line.name, line.prominence) == ("midi", "", "Piano", 1)
    assert line.melody.pitch.tolist() == MELODY_PITCHES


def test_tempo_change_in_a_later_track_applies():
    notes = (
        read_midi(
            build_midi_file(
                build_notes(MELODY_PITCHES), build_meta_event(0x51, (1_000_000).to_bytes(3), 2 * BEAT_TICKS)
            )
        )
        .lines[0]
        .melody
    )
    np.testing.assert_allclose(notes.onset_s, [0, 0.5, 1, 2, 3, 4, 5, 6], atol=1e-4)


def test_smpte_time_ignores_tempo():
    data = build_midi_file(
        build_meta_event(0x51, (900_000).to_bytes(3)) + build_notes(MELODY_PITCHES),
        division=(256 - 25) << 8 | 40,
    )
    np.testing.assert_allclose(read_midi(data).lines[0].melody.onset_s, np.arange(8) / 10, atol=1e-4)


def remove_events(events, *indices):
    return [event for index, event in enumerate(events) if index not in indices]


@pytest.mark.parametrize("missing_indices", [[1], [3], [7], [15], [3, 5], range(1, 16, 2)])
def test_a_note_without_a_note_off_ends_at_the_next_note(missing_indices):
    assert_reads_melody(build_midi_file(remove_events(build_notes(MELODY_PITCHES), *missing_indices)))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([60, 64, 72]), min_size=6), st.sets(st.integers(0, 20)), st.booleans())
def test_missing_note_offs_drop_no_note(extra_pitches, unterminated_notes, is_off_last):
    expected_pitches = [62, *extra_pitches[:20]]
    events = remove_events(build_notes(expected_pitches), *(2 * note + 1 for note in unterminated_notes))
    if is_off_last:
        events.sort(key=lambda event: event[1][0] == 0x80)
    assert read_line_pitches(build_midi_file(events)) == [expected_pitches]


def test_two_note_ons_with_one_note_off_give_two_notes():
    assert read_line_pitches(
        build_midi_file(build_notes(MELODY_PITCHES) + build_message(0x90, 77, 90, tick=350))
    ) == [[*MELODY_PITCHES[:4], *MELODY_PITCHES[3:]]]


def test_overlapping_notes_on_one_key_end_in_order():
    notes = read_midi(build_midi_file(build_notes([60, 60, 62, 62, 64, 64], length=110))).lines[0].melody
    np.testing.assert_allclose(notes.offset_s, [0.5, 1, 1.5, 2, 2.5, 3.05], atol=1e-4)


@pytest.mark.parametrize(
    "inserted_events",
    [build_sysex(0x7E, 0x7F, 9, 1), build_meta_event(6, b"MTrk"), build_message(0xF7, 1, 0xFA)],
)
def test_running_status_persists_across_system_events(inserted_events):
    events = [(tick, event[1:]) for tick, event in build_notes(MELODY_PITCHES)]
    assert_reads_melody(
        build_midi_file([(0, b"\x90" + events[0][1]), *events[1:], (250, inserted_events[0][1])])
    )


def test_track_name_in_a_legacy_encoding_is_decoded():
    assert (
        read_midi(
            build_midi_file(build_meta_event(3, "Mélodie".encode("cp1252")) + build_notes(MELODY_PITCHES))
        )
        .lines[0]
        .name
        == "Mélodie"
    )
