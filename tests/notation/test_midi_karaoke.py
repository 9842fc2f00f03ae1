"""Titles, artists and lyrics in MIDI karaoke files."""

import pytest
from support.midi_builders import (
    BEAT_TICKS,
    MELODY_PITCHES,
    build_meta_event,
    build_midi_file,
    build_notes,
)

from humdex.notation.midi import read_midi


@pytest.fixture(params=[(1, "cp1252"), (5, "utf-8")], ids=["text events", "lyric events"])
def karaoke_tune(request):
    kind, encoding = request.param
    text_events = build_meta_event(1, b"@KMIDI KARAOKE FILE") + build_meta_event(
        1, "@TFrère Jacques".encode(encoding)
    )
    for index, syllable in enumerate(["\\Frè", "re ", "Jac", "ques", "/Dor", "mez", "-vous", "?"]):
        text_events += build_meta_event(kind, syllable.encode(encoding), 50 + index * BEAT_TICKS)
    return read_midi(
        build_midi_file(
            text_events, build_notes(MELODY_PITCHES), build_notes(MELODY_PITCHES[::-1], 1, start=50)
        )
    )


def test_karaoke_events_give_title_and_lyrics(karaoke_tune):
    assert (karaoke_tune.title, karaoke_tune.lyrics) == ("Frère Jacques", "Frère Jacques\nDormez-vous?")


def test_part_aligned_with_the_lyrics_ranks_first(karaoke_tune):
    assert karaoke_tune.lines[0].melody.pitch.tolist() == MELODY_PITCHES[::-1]


@pytest.mark.parametrize(
    ("headings", "expected_artist"),
    [
        (["The Larks"], "The Larks"),
        (["by The Larks", "Sequenced by Ann"], "The Larks"),
        (["Sequenced by Ann"], ""),
        ([], ""),
    ],
)
def test_second_karaoke_heading_is_the_artist(headings, expected_artist):
    text_events = [
        event for heading in ["Lantern", *headings] for event in build_meta_event(1, f"@T{heading}".encode())
    ]
    tune = read_midi(build_midi_file(text_events, build_notes(MELODY_PITCHES)))
    assert (tune.title, tune.artist) == ("Lantern", expected_artist)
