"""Selection and ranking of the melody lines of a MIDI file."""

import pytest
from support.midi_builders import (
    BEAT_TICKS,
    MELODY_PITCHES,
    assert_reads_melody,
    build_meta_event,
    build_midi_file,
    build_notes,
    read_line_pitches,
)

from humdex.notation.midi import read_midi

BASS_PITCHES = [36, 43, 36, 43, 41, 48, 41, 48]


def test_channels_of_one_track_are_separate_lines():
    assert read_line_pitches(
        build_midi_file(build_notes(BASS_PITCHES, 1) + build_notes(MELODY_PITCHES), kind=0)
    ) == [MELODY_PITCHES, BASS_PITCHES]


def test_drums_doublings_and_drones_are_excluded():
    doubled = [pitch - 12 for pitch in MELODY_PITCHES]
    excluded_events = (
        build_notes(MELODY_PITCHES[::-1], 9) + build_notes(doubled, 2) + build_notes([60] * 8, 3)
    )
    assert read_line_pitches(
        build_midi_file(build_notes(BASS_PITCHES, 1) + build_notes(MELODY_PITCHES) + excluded_events, kind=0)
    ) == [MELODY_PITCHES, BASS_PITCHES]


@pytest.mark.parametrize(
    "events",
    [
        pytest.param(build_notes(MELODY_PITCHES, length=130), id="legato"),
        pytest.param(
            build_notes([64] * 8)
            + build_notes([67] * 8, start=8)
            + build_notes(MELODY_PITCHES, start=16, length=84),
            id="rolled",
        ),
        pytest.param(
            build_notes(MELODY_PITCHES) + build_notes([64, 67] * 4, start=50, length=45),
            id="under held notes",
        ),
    ],
)
def test_skyline_selects_the_melody(events):
    assert read_line_pitches(build_midi_file(events)) == [MELODY_PITCHES]


def test_left_hand_does_not_fill_rests():
    left_hand_pitches = [48, 55, 52, 55] * 6
    assert read_line_pitches(
        build_midi_file(
            build_notes(MELODY_PITCHES)
            + build_notes(MELODY_PITCHES, start=16 * BEAT_TICKS)
            + build_notes(left_hand_pitches)
        )
    ) == [MELODY_PITCHES * 2, left_hand_pitches]


def test_track_name_ranks_otherwise_equal_parts():
    tune = read_midi(
        build_midi_file(
            build_meta_event(3, b"Backing vocal") + build_notes(MELODY_PITCHES),
            build_meta_event(3, b"Melody") + build_notes(MELODY_PITCHES[::-1], 1),
        )
    )
    assert [line.name for line in tune.lines] == ["Melody", "Backing vocal"]
    assert 0 < tune.lines[1].prominence < tune.lines[0].prominence == 1


def build_program_changes(*changes):
    return [(tick, bytes([0xC0, program])) for tick, program in changes]


def test_program_change_does_not_split_a_line():
    assert_reads_melody(
        build_midi_file(build_program_changes((0, 73), (300, 40), (600, 73)) + build_notes(MELODY_PITCHES))
    )


def test_notes_after_a_change_to_a_sound_effect_are_excluded():
    changes = build_program_changes((0, 73), (300, 40), (600, 73), (800, 122))
    assert_reads_melody(
        build_midi_file(changes + build_notes(MELODY_PITCHES) + build_notes(MELODY_PITCHES, start=800))
    )
