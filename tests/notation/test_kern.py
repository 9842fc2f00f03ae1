"""The notes, metadata and limits of Humdrum kern scores."""

import pytest
from support.score_builders import KERN_HYMN, convert_to_pitches, get_pitches, read_tunes

from humdex.core.errors import InputError


def build_kern(rows):
    """`rows` are separated by spaces, and their tokens by semicolons."""
    return f"**kern *MM60 {rows} *-".replace(" ", "\n").replace(";", "\t")


def test_kern_with_two_pieces_and_a_command_that_is_not_run():
    first, second = read_tunes(
        ("!!!filter: transpose -t P5\n" + KERN_HYMN + KERN_HYMN.replace("Tor", "See")).replace("\n", "\r\n")
    )
    assert (first.title, first.artist, first.other_names) == ("Früh am Tor", "Other, Ann", ("hymn",))
    assert second.title == "Früh am See"
    assert get_pitches(first) == [67, 69, 70, 72, 74, 72, 66, 67]
    onset_s = first.lines[0].melody.onset_s
    assert onset_s / onset_s[1] == pytest.approx([0, 1, 2, 4, 13 / 3, 14 / 3, 5, 6], abs=0.02)


def test_a_part_named_soprano_is_the_main_line_under_a_descant():
    columns = {
        "Bass": "C D E F G C",
        "Tenor": "e d c A B c",
        "Alto": "g g g f f e",
        "Soprano": "cc b cc a g cc",
        "Horn": "ee gg ee ff dd ee",
    }
    rows = [["**kern"] * 5, [f'*I"{name}' for name in columns]]
    rows += [[f"4{name}" for name in row] for row in zip(*map(str.split, columns.values()), strict=True)]
    [tune] = read_tunes("\n".join(map("\t".join, [*rows, ["*-"] * 5])))
    assert get_pitches(tune) == [72, 71, 72, 69, 67, 72]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("4c 4d =:|! 4e 4f 4g 4a", "CDCDEFGA"),
        ("4c =!|: 4d 4e =:|!|: 4f 4g =:|! 4a", "CDEDEFGFGA"),
        ("*>[A,A1,A,A2] *>norep[A,A2] *>A 4c 4d *>A1 4e =:|! *>A2 4f 4g", "CDECDFG"),
        ("*>[A,A,Z] *>A 4c 4d 4e 4f 4g 4a", "CDEFGA"),
    ],
    ids=["implicit start", "double repeat", "expansion list", "unknown label"],
)
def test_repeats_are_played(rows, expected):
    assert get_pitches(read_tunes(build_kern(rows))[0]) == convert_to_pitches(expected)


def test_a_nested_split_keeps_its_notes_and_time():
    [tune] = read_tunes(build_kern("4c *^ 1C;4d *;*^ .;4e;2D .;4f;. *;*v;*v .;4g *v;*v 4a 4b"))
    assert get_pitches(tune) == convert_to_pitches("CDEFGAB")
    assert tune.lines[0].melody.onset_s.tolist() == list(range(7))


def test_dotted_and_rational_durations():
    [tune] = read_tunes(build_kern("4.c 6.d 3%2e 0f 4r 4g 4a"))
    assert tune.lines[0].melody.onset_s == pytest.approx([0, 1.5, 2.5, 31 / 6, 85 / 6, 91 / 6])


REFUSED_SCORES = [
    ("cut short", KERN_HYMN[:-12]),
    ("row '4b-]' does not have 2", KERN_HYMN.replace("4E\t", "")),
    ("10,000 quarter notes", build_kern("4c 4d 4e 4f 4g 1%999999999a")),
    ("'0%1a' is not a note", build_kern("4c 4d 4e 4f 4g 0%1a")),
    ("2 hours", build_kern(f"*>[{','.join('A' * 2000)}] *>A 4c 4d 4e 4f 4g 4a")),
]


@pytest.mark.parametrize(("cause", "data"), REFUSED_SCORES, ids=[cause for cause, _ in REFUSED_SCORES])
def test_a_refused_score_names_its_cause(cause, data, capfd):
    with pytest.raises(InputError, match=cause):
        read_tunes(data)
    assert capfd.readouterr() == ("", "")
