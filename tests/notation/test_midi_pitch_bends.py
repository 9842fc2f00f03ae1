"""Conversion of MIDI pitch bends to notes."""

import numpy as np
import pytest
from support.midi_builders import (
    BEAT_TICKS,
    MELODY_PITCHES,
    assert_reads_melody,
    build_message,
    build_midi_file,
    build_notes,
    build_pitch_bend,
)


def build_parameter_change(first_control, value):
    return [(0, bytes([0xB0, *pair])) for pair in [(first_control, 0), (first_control - 1, 0), (6, value)]]


@pytest.mark.parametrize(
    ("range_semitones", "setup"),
    [(2, []), (12, build_parameter_change(101, 12) + build_parameter_change(99, 5))],
)
def test_held_bends_are_notes(range_semitones, setup):
    bends = [
        build_pitch_bend(pitch - MELODY_PITCHES[index // 2 * 2], index * BEAT_TICKS, range_semitones)[0]
        for index, pitch in enumerate(MELODY_PITCHES)
    ]
    assert_reads_melody(
        build_midi_file(
            setup, bends + build_notes(MELODY_PITCHES[::2], step=2 * BEAT_TICKS, length=2 * BEAT_TICKS)
        )
    )


def test_held_bends_split_one_note_into_a_melody():
    bends = [
        build_pitch_bend(pitch - 72, index * BEAT_TICKS, 12)[0] for index, pitch in enumerate(MELODY_PITCHES)
    ]
    assert_reads_melody(
        build_midi_file(build_parameter_change(101, 12) + bends + build_notes([72], length=8 * BEAT_TICKS))
    )


@pytest.mark.parametrize(
    "bends",
    [
        pytest.param(
            [build_pitch_bend(np.sin(tick / 5), tick)[0] for tick in range(0, 800, 2)], id="vibrato"
        ),
        pytest.param(
            build_pitch_bend(-2, 100) + build_pitch_bend(-1, 110) + build_pitch_bend(0, 120), id="scoop"
        ),
        pytest.param([build_pitch_bend(-step / 20, 760 + step)[0] for step in range(40)], id="fall"),
        pytest.param(build_pitch_bend(0.6, 0), id="out of tune"),
        pytest.param(build_pitch_bend(2, 0) + build_message(0xB0, 121, 0), id="reset"),
    ],
)
def test_transient_or_detuned_bends_change_no_note(bends):
    assert_reads_melody(build_midi_file(bends + build_notes(MELODY_PITCHES)))
