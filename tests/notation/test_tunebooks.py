"""ABC tunebooks. Every tune here was made up for its test."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humdex.melody.line import Tune
from humdex.notation import score
from humdex.notation.abc_parser import TuneParser
from humdex.notation.abc_playback import play_tune
from humdex.notation.midi import find_melodic_lines, rank_lines
from humdex.notation.reader import parse_notation

PITCH_BY_LETTER = dict(
    zip("CDEFGABcdefgab", (60, 62, 64, 65, 67, 69, 71, 72, 74, 76, 77, 79, 81, 83), strict=True)
)
JIG_ABC = (
    "X:1\nT:Bríd's Gate\nT:The Latch\nC:Ann Other\nR:slip jig\nM:9/8\nL:1/8\nK:G\nGAB cBA F2D|GBd g2e d3|]\n"
)
JIG_PITCHES = [67, 69, 71, 72, 71, 69, 66, 62, 67, 71, 74, 79, 76, 74]
POLKA_ABC = "X:2\nT:The Dry Well\nR:polka\nK:C\nce dB|cA GE|FD EG|c4|]\n"
HYMN_VOICES = {
    "Soprano": "c d e g | f e d2 | e c a g | f d c2 |",
    "Alto": "G G G G | A G/A/ B2 | c/B/ A/G/ F/A/ c | A B G2 |",
    "Tenor": "E D C C | C C G2 | G E C/D/ E | D G/F/ E2 |",
    "Bass": "C, B,, C, E, | F, C, G,2 | C, A,, F, C, | D, G,, C,2 |",
}
SOPRANO_PITCHES = [PITCH_BY_LETTER[letter] for letter in HYMN_VOICES["Soprano"] if letter in PITCH_BY_LETTER]


@pytest.fixture(autouse=True)
def disable_tempo_variants(monkeypatch):
    monkeypatch.setattr(score, "add_tempo_variants", lambda tune, has_tempo: tune)


def read_tunes(text):
    return parse_notation(text if isinstance(text, bytes) else text.encode())


def get_pitches(tune):
    return tune.lines[0].melody.pitch.tolist()


def read_abc_tune(music, key="C"):
    return read_tunes(f"X:1\nL:1/4\nQ:1/4=60\nK:{key}\n{music}\n")[0]


@pytest.mark.parametrize(
    ("music", "expected_letters"),
    [
        ("|:CDE|[1 F:|[2 G|]", "CDEFCDEG"),
        ("CDE:|FGA:|", "CDECDEFGAFGA"),
        ("CD::EF:|", "CDCDEFEF"),
        ("CDE||FGA:|", "CDEFGAFGA"),
        ("|:CD||EF:|", "CDEFCDEF"),
        ("CDE||1F:|2G|]", "CDEFCDEG"),
        ("|:CD|1E:|2F||AB|1c:|2d|]", "CDECDFABcABd"),
        ("|:CD|1E:|2F|\nAB|1c:|2d|]", "CDECDFABcABd"),
        ("|:CD|1E:|2F:|\nAB|1c:|2d|]", "CDECDFCDABcABd"),
        ('"Am"C "^a bad edge"D {gag}E ~F TG !trill!A +fermata+B !D.C. al fine!.c{d}-c', "CDEFGABcc"),
        ("[CEG] [FA] (Bc) C-C D-|D % a fade\nw: a bad cab\nN:faded", "GABcCD"),
        ("CD!EF GA!B !ff!c", "CDEFGABc"),
        ("CDE|FGA||\nD.C.\nAdded Feb 2020\nPage 2", "CDEFGA"),
        ("CDE|\n%%begintext\nA bad cab\n%%endtext\nFGA|", "CDEFGA"),
        ("CDE|]\n\nThe second half\nP:B\nFGA|]", "CDEFGA"),
        ("CDE||\n\nPart two\nFGA|]", "CDEFGA"),
        ("CDE||\n\nT:Part two\nFGA|]", "CDEFGA"),
        ("CDE||\nT:Part two\nK:C\nFGA|]", "CDEFGA"),
        ('V:1 name="Descant"\nV:2 clef=treble name="Melody"\n[V:1]cdefga|\n[V:2]CEGECD|', "CEGECD"),
        ("CDE\\\nFGA|[r:a bad bag]B", "CDEFGAB"),
        ("V:1\ncdef|\nV:2\nCEGE|\nV:1\ngab2|\nV:2\nCEG2|", "cdefgab"),
    ],
)
def test_abc_is_played_as_written(music, expected_letters):
    assert get_pitches(read_abc_tune(music)) == [PITCH_BY_LETTER[letter] for letter in expected_letters]


@pytest.mark.parametrize(
    ("key", "music", "expected"),
    [
        ("Edor", "EFGABc", [64, 66, 67, 69, 71, 73]),
        ("A Mixolydian", "ABcdefg", [69, 71, 73, 74, 76, 78, 79]),
        ("Gm % or so", "GABcde", [67, 69, 70, 72, 74, 75]),
        ("B♭", "B,CDEb c'", [58, 60, 62, 63, 82, 84]),
        ("g", "DEFGAB", [62, 64, 66, 67, 69, 71]),
        ("", "^FGF|F_B=B", [66, 67, 66, 65, 70, 71]),
        ("C", "CF[K:D]CF|\nK:F\nBF", [60, 65, 61, 66, 70, 65]),
        ("C\n%%propagate-accidentals not", "^FGFABc", [66, 67, 65, 69, 71, 72]),
    ],
)
def test_abc_keys_and_accidentals_set_pitches(key, music, expected):
    assert get_pitches(read_abc_tune(music, key)) == expected


def test_abc_rhythm_sets_onsets():
    notes = read_abc_tune("C>D (3EFG z A-|A/{c}B/ c2").lines[0].melody
    assert notes.onset_s == pytest.approx([0, 1.5, 2, 8 / 3, 10 / 3, 5, 6.5, 7], abs=0.01)


@settings(max_examples=30, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(PITCH_BY_LETTER)), st.integers(-1, 1), st.integers(1, 8)), max_size=30
    )
)
def test_abc_round_trip(extra_notes):
    notes = [(letter, 0, 2) for letter in "CDEFGA"] + extra_notes
    tune = read_abc_tune(
        " ".join(f"{'_=^'[shift + 1]}{letter}{quarters}/4" for letter, shift, quarters in notes)
    )
    assert get_pitches(tune) == [PITCH_BY_LETTER[letter] + shift for letter, shift, _ in notes]
    assert tune.lines[0].melody.offset_s == pytest.approx(
        np.cumsum([note[2] / 4 for note in notes]), abs=0.01
    )


@pytest.mark.parametrize(
    "data",
    [
        JIG_ABC.encode("utf-8-sig"),
        JIG_ABC.encode("utf-16"),
        JIG_ABC.replace("\n", "\r\n").encode("cp1252"),
        JIG_ABC.replace("\n", "\r"),
        JIG_ABC.replace("\n", " \n\n  "),
        JIG_ABC.replace("X:1\n", ""),
        JIG_ABC.replace("K:G", "H:Learnt from Ed\nCa. 1850\nK:G"),
        JIG_ABC.replace("í", "\\'i"),
        JIG_ABC.replace("í", "&iacute;"),
        "A: few tunes that I got from a friend.\n" * 200 + JIG_ABC,
        JIG_ABC + "Played at a dance\n\nOr this | for bar 2:\n\nabc|def|\n",
        "%abc-2.1\nC:Ann Other\nR:reel\n\n" + JIG_ABC.replace("C:Ann Other\n", ""),
    ],
    ids=lambda data: str(len(data)),
)
def test_abc_file_variants_give_the_same_tune(data):
    [tune] = read_tunes(data)
    assert (tune.title, tune.artist) == ("Bríd's Gate", "Ann Other")
    assert tune.other_names == ("slip jig", "The Latch")
    assert get_pitches(tune) == JIG_PITCHES


@pytest.mark.parametrize("separator", ["", "\n", "\nI had this one from a piper.\n"])
def test_tunes_without_numbers_are_split(separator):
    tunebook = f"{JIG_ABC}{separator}{POLKA_ABC}".replace("X:1\n", "").replace("X:2\n", "")
    assert [tune.title for tune in read_tunes(tunebook)] == ["Bríd's Gate", "The Dry Well"]


@pytest.mark.parametrize(
    "second_tune",
    [POLKA_ABC, "\n\nT:The Dry Well\nce dB|cA GE|", "\n\nK:C\nT:The Dry Well\nce dB|cA GE|"],
    ids=["joined files", "no key", "the key first"],
)
def test_tune_is_not_merged_into_the_previous_tune(second_tune):
    first, last = read_tunes(JIG_ABC.strip() + second_tune)
    assert (get_pitches(first), last.title, get_pitches(last)[:3]) == (
        JIG_PITCHES,
        "The Dry Well",
        [72, 76, 74],
    )


@pytest.mark.parametrize(
    ("text", "is_a_tune"),
    [
        ("K:G\n| G D C | G D C D | G / / / | x2\n|1 G | D7 :|2 D | G ||", False),
        ("K:G\nG2 A|B2 G|E2 D|G3|]", True),
        ("L:1/4\nK:G\n| G D C | G D C |", True),
    ],
)
def test_chord_sheet_is_not_detected_as_abc(text, is_a_tune):
    assert (read_tunes(f"T:Ours\n{text}\n") is not None) == is_a_tune


@pytest.mark.parametrize(
    ("invalid_tune", "expected_message"),
    [
        ("K:H\nCDEFGA", "key, 'K:H'"),
        ("T:To do\nK:C", "no notes"),
        ("K:C\nCDE|", "6 notes"),
        ("K:C\n" + "CDEF|" * 30_000, "at most 100,000 notes"),
    ],
    ids=lambda text: text[:9],
)
def test_invalid_tune_is_isolated_and_prints_nothing(invalid_tune, expected_message, capfd):
    first, error, last = read_tunes(f"{JIG_ABC}X:9\n{invalid_tune}\n{POLKA_ABC}")
    assert (get_pitches(first), last.title) == (JIG_PITCHES, "The Dry Well")
    assert "line 10" in str(error)
    assert expected_message in str(error)
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def fifo_path(tmp_path_factory):
    """Return the path of a FIFO. A reader that opens it blocks indefinitely."""
    os.mkfifo(path := tmp_path_factory.mktemp("p") / "p")
    return path


@pytest.mark.parametrize(
    "line",
    [
        "%%abc-include {}",
        "I:abc-include {}",
        "I :MIDI ptstress {}",
        "%%MIDI ptstress {}",
        "z|[I:MIDI ptstress {}]",
    ],
)
def test_abc_opens_no_other_file(line, fifo_path):
    line = line.format(fifo_path)
    assert (
        get_pitches(read_tunes(f"{line}\n{JIG_ABC}{line}\n".replace("K:G", f"K:G\n{line}"))[0]) == JIG_PITCHES
    )


def build_hymn_lines(voices):
    return [line for number, name in enumerate(voices, 1) for line in (f"V:{number}", HYMN_VOICES[name])]


def read_hymn_as_score():
    return read_abc_tune("\n".join(build_hymn_lines(HYMN_VOICES)))


def read_hymn_as_midi():
    parser = TuneParser()
    parser.parse(["L:1/4", "K:C"], build_hymn_lines(reversed(HYMN_VOICES)))
    return Tune(rank_lines(find_melodic_lines(play_tune(parser))), "midi")


@pytest.mark.parametrize("read_hymn", [read_hymn_as_score, read_hymn_as_midi])
def test_the_soprano_is_the_main_line_of_a_hymn(read_hymn):
    tune = read_hymn()
    assert get_pitches(tune) == SOPRANO_PITCHES
    assert [line.prominence < 0.4 for line in tune.lines] == [False, True, True, True]
