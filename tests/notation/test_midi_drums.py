"""Detection of drum parts in MIDI files."""

import pytest
from support.midi_builders import (
    MELODY_PITCHES,
    assert_reads_melody,
    build_message,
    build_meta_event,
    build_midi_file,
    build_notes,
    build_sysex,
)


def build_gs_drum_mode(part, mode, tick=0):
    return build_sysex(
        0x41, 0x10, 0x42, 0x12, 0x40, 0x10 + part, 0x15, mode, (27 - part - mode) % 128, tick=tick
    )


def build_xg_drum_mode(part, mode):
    return build_sysex(0x43, 0x10, 0x4C, 8, part, 7, mode)


def build_bank_and_program(channel, bank, program):
    return build_message(0xB0 + channel, 0, bank) + build_message(0xC0 + channel, program)


GS_RESET = build_sysex(0x41, 0x10, 0x42, 0x12, 0x40, 0, 0x7F, 0, 0x41)
XG_SYSTEM_ON = build_sysex(0x43, 0x10, 0x4C, 0, 0, 0x7E, 0)
ROCK_BEAT_KEYS = [36, 42, 38, 42, 35, 46, 40, 49]
TOM_KEYS = [50, 48, 47, 45, 43, 41, 43, 41]


@pytest.mark.parametrize(
    ("setup", "channel", "keys"),
    [
        (build_gs_drum_mode(10, 2), 10, TOM_KEYS),
        (build_gs_drum_mode(3, 1), 2, TOM_KEYS),
        (build_xg_drum_mode(4, 1), 4, TOM_KEYS),
        (build_bank_and_program(10, 120, 0), 10, TOM_KEYS),
        (XG_SYSTEM_ON + build_bank_and_program(8, 127, 25), 8, TOM_KEYS),
        (build_bank_and_program(8, 127, 0), 8, TOM_KEYS),
        (build_bank_and_program(8, 127, 16), 8, ROCK_BEAT_KEYS),
        (XG_SYSTEM_ON + build_bank_and_program(9, 0, 0), 9, TOM_KEYS),
        (build_bank_and_program(9, 0, 73), 9, TOM_KEYS),
        ([], 15, ROCK_BEAT_KEYS),
    ],
)
def test_drums_on_any_channel_are_excluded(setup, channel, keys):
    assert_reads_melody(build_midi_file(setup, build_notes(MELODY_PITCHES), build_notes(keys, channel)))


def test_track_named_as_drums_on_channel_16_is_excluded():
    assert_reads_melody(
        build_midi_file(
            build_notes(MELODY_PITCHES), build_meta_event(3, b"Percussion") + build_notes(TOM_KEYS, 15)
        )
    )


@pytest.mark.parametrize(
    ("setup", "channel"),
    [
        (build_gs_drum_mode(0, 0), 9),
        (build_xg_drum_mode(9, 0), 9),
        (build_bank_and_program(9, 121, 0), 9),
        (XG_SYSTEM_ON + build_bank_and_program(9, 0, 73), 9),
        (GS_RESET + build_bank_and_program(2, 127, 0), 2),
        (build_bank_and_program(2, 127, 69), 2),
        (build_meta_event(3, b"Steel drums"), 15),
        (build_gs_drum_mode(3, 1, tick=800) + build_notes(TOM_KEYS, 2, start=800), 2),
    ],
)
def test_melody_on_any_channel_is_included(setup, channel):
    assert_reads_melody(build_midi_file(setup + build_notes(MELODY_PITCHES, channel)))


def test_drum_channels_are_per_port():
    assert_reads_melody(
        build_midi_file(
            build_gs_drum_mode(1, 1) + build_notes(TOM_KEYS),
            build_meta_event(0x21, b"\1") + build_notes(MELODY_PITCHES) + build_notes(TOM_KEYS, 9),
        )
    )
