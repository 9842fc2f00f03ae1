"""Invalid, damaged and oversized MIDI files."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.midi_builders import (
    MELODY_PITCHES,
    assert_reads_melody,
    build_message,
    build_midi_file,
    build_notes,
    build_pitch_bend,
    read_line_pitches,
)

from humdex.core.errors import InputError
from humdex.notation.midi import read_midi
from humdex.notation.reader import read_notation


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"MThd\0\0", "header is damaged"),
        (build_midi_file(), "no tracks"),
        (build_midi_file(build_notes(MELODY_PITCHES), kind=2), "type 2"),
        (build_midi_file(build_notes(MELODY_PITCHES), division=0), "division"),
        (build_midi_file(build_notes(MELODY_PITCHES, 9)), "drum"),
        (build_midi_file(build_notes([60] * 9)), "no melody found.* the longest has 9 on 1 pitch"),
        (
            build_midi_file(build_notes(MELODY_PITCHES[:5])),
            "no melody found.* at least 6 notes on 2 pitches, and the longest has 5$",
        ),
        (build_midi_file(build_notes(MELODY_PITCHES, step=9000), division=1), "2 hours"),
        (build_midi_file(build_notes(MELODY_PITCHES))[:40], "no tune can be read.*cut short"),
        (build_midi_file(build_notes(MELODY_PITCHES))[:14] + b"MTrk\0\0\0\3\0\x40\x40", "track 1 is damaged"),
    ],
)
def test_invalid_file_error_names_the_cause(data, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_midi(data)


@pytest.mark.parametrize("invalid_bytes", [(0xC0, 255), (0xC0, 128), (0xB0, 7, 200), (0xE0, 255, 255)])
def test_out_of_range_data_byte_is_ignored(invalid_bytes):
    assert MELODY_PITCHES in read_line_pitches(
        build_midi_file(
            build_message(*invalid_bytes) + build_notes(MELODY_PITCHES), build_notes(MELODY_PITCHES[::-1], 1)
        )
    )


INTACT_FILE = build_midi_file(build_notes(MELODY_PITCHES), build_notes([60] * 8, 1))
SECOND_TRACK_OFFSET = INTACT_FILE.rindex(b"MTrk")


@pytest.mark.parametrize(
    ("data", "expected_warning"),
    [
        (INTACT_FILE[:-9], "track 2 is damaged or cut short"),
        (INTACT_FILE[:-8], "track 2 is damaged or cut short"),
        (INTACT_FILE[:SECOND_TRACK_OFFSET], "the file has only 1 of its 2 tracks"),
        (
            INTACT_FILE[: SECOND_TRACK_OFFSET - 6],
            "track 1 is damaged or cut short, and the file has only 1 of its 2 tracks",
        ),
        (
            build_midi_file(
                build_message(64, 64) + build_notes(MELODY_PITCHES[::-1], 1), build_notes(MELODY_PITCHES)
            ),
            "track 1 is damaged or cut short",
        ),
        (
            build_midi_file(build_notes(MELODY_PITCHES) + build_message(0xFF, 1, 99, tick=800)),
            "track 1 is damaged or cut short",
        ),
        (
            build_midi_file(build_notes(MELODY_PITCHES) + build_message(0x90, 200, 90)),
            "track 1 is damaged or cut short",
        ),
        (
            build_midi_file(build_notes([60] * 8, 1))[:-22]
            + build_midi_file(build_notes(MELODY_PITCHES))[14:],
            "track 1 is damaged or cut short",
        ),
        (INTACT_FILE[:21] + b"\x10" + INTACT_FILE[22:], ""),
        (INTACT_FILE[:21] + b"\x70" + INTACT_FILE[22:], ""),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_corrupt_file_gives_its_readable_notes(data, expected_warning):
    assert_reads_melody(data, expected_warning)


def test_total_duration_over_the_limit_is_rejected(tmp_path):
    tracks = [build_notes([*MELODY_PITCHES[:6], 30 + number], step=2000) for number in range(30)]
    (tmp_path / "long.mid").write_bytes(build_midi_file(*tracks, division=1))
    with pytest.raises(InputError, match="50 hours in all"):
        read_notation(tmp_path / "long.mid")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(30, 90), st.integers(0, 900), st.integers(0, 300)), max_size=30),
    st.lists(st.tuples(st.floats(-2, 2), st.integers(0, 900)), max_size=8),
    st.dictionaries(st.integers(0, 80), st.integers(0, 255), max_size=2),
)
def test_any_file_gives_ordered_notes_or_an_error(notes, bends, byte_changes):
    extra_events = [
        event for pitch, start, length in notes for event in build_notes([pitch], start=start, length=length)
    ]
    data = bytearray(
        build_midi_file(
            build_notes(MELODY_PITCHES) + extra_events + [build_pitch_bend(*bend)[0] for bend in bends]
        )
    )
    for position, value in byte_changes.items():
        data[position] = value
    try:
        lines = read_midi(bytes(data)).lines
    except InputError:
        return
    assert lines[0].prominence == 1
    for line in lines:
        assert (line.melody.offset_s > line.melody.onset_s).all()
        assert (line.melody.onset_s[1:] >= line.melody.offset_s[:-1]).all()
