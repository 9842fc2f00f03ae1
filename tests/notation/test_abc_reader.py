"""ABC 2.1 semantics and limits. Every tune here was made up for its test."""

import re

import pytest

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TEXT_CHARS
from humdex.notation import abc
from humdex.notation.abc_tunebook import split_tunebook
from humdex.notation.reader import parse_notation
from humdex.text import typed_notes

PITCHES = dict(zip("CDEFGABcdefgab", (60, 62, 64, 65, 67, 69, 71, 72, 74, 76, 77, 79, 81, 83), strict=True))


def build_text(music, header=""):
    return f"X:1\n{header}L:1/4\nQ:1/4=60\nK:C\n{music}\n"


def read_notes(music, header=""):
    return parse_notation(build_text(music, header).encode())[0].lines[0].melody


def parse_pitches(names):
    """`names` are ABC letters, each with an optional `^` before it and commas after it."""
    notes = re.findall(r"(\^?)(\w)(,*)", names)
    return [PITCHES[letter] + len(sharp) - 12 * len(commas) for sharp, letter, commas in notes]


@pytest.mark.parametrize(
    ("music", "expected"),
    [
        ("CDEF-|GAGE|]", "CDEF GAGE"),
        ("CDE^F-|FFG-|^GA|]", "CDE^F FG ^GA"),
        ("CDEF-|zFGA|]", "CDEF FGA"),
        ("CDE[FA]-|[FB]cd|]", "CDEA Bcd"),
        ("|:CDEF|GAGE-:|EGFE|]", "CDEF GAGE CDEF GAGE GFE"),
        ("|:CDE-|1EF:|2EG|]", "CDEF CDEG"),
        ("|:CDEC-:|G|]", "CDEC DEC G"),
    ],
)
def test_tie_joins_only_the_next_played_note_of_its_pitch(music, expected):
    assert read_notes(music).pitch.tolist() == parse_pitches(expected)


@pytest.mark.parametrize(
    ("music", "expected"),
    [
        ("|::CDE::|FG|]", "CDE CDE CDE FG"),
        ("|:::CD:::|FG|]", "CD CD CD CD FG"),
        ("|::CD::|:FG:|", "CD CD CD FG FG"),
        ("|:CD|1,3E:|2F:|4G|]", "CDE CDF CDE CDG"),
        ("|:CD|[1-2E:|\n[3G|]", "CDE CDE CDG"),
        ("|:CD|1E|2F:|", "CDE CDF"),
        ("|:CD|1E:|2F|AB|1c:|2d|]", "CDE CDF ABc ABd"),
        ("|:CD|EF||\n|:GA:|", "CDEF CDEF GA GA"),
        ("|:C|:DE|FG:|", "C DEFG DEFG"),
        ("|:CD|EF[|]:|", "CDEF CDEF"),
        ('|:CD:|["Last time"EFG|]', "CD CD EFG"),
        ("V:1\nCDE:|FGA:|\nV:2\nC,3:|E,3:|", "CDE CDE FGA FGA"),
        ("[V:S]CDE||\n[V:B]C,3||\n[V:S]FGA:|\n[V:B]E,3:|", "CDE FGA FGA"),
    ],
)
def test_repeats_are_expanded(music, expected):
    assert read_notes(music).pitch.tolist() == parse_pitches(expected)


@pytest.mark.parametrize("annotation", [r'"^gef\"allig"', r'"_s\"u\ss und m\"ude"', r'"^a\\"'])
def test_escapes_in_an_annotation_are_skipped(annotation):
    assert read_notes(f'CDEF|{annotation}GA"C"GE|]').pitch.tolist() == parse_pitches("CDEF GAGE")


@pytest.mark.parametrize(
    ("music", "expected"),
    [
        ("CDEF|\nK:C octave=-1\nGA|]", "CDEF G,A,"),
        ("CD[K:G octave=-1]EF[K:octave=0]GF|]", "CD E,^F, G^F"),
        ("V:1 octave=-1\nCDE|\nV:2\nC6|\nV:1\nFGA|]", "C,D,E, F,G,A,"),
        ("CDEF|[K:C clef=treble-8]GA|]", "CDEF G,A,"),
        ("CDEF|[K:C transpose=2]GA|]", "CDEF AB"),
        ("[K:D exp ^g]CDEFGA|]", "CDEF^GA"),
        ("[K:D =c]CDEFGA|]", "CDE^FGA"),
    ],
)
def test_key_and_voice_modifiers_apply(music, expected):
    assert read_notes(music).pitch.tolist() == parse_pitches(expected)


@pytest.mark.parametrize(
    ("header", "inline_field", "expected"),
    [
        ("I:propagate-accidentals not\n", "", "^CDCc"),
        ("I: propagate-accidentals octave % comment\n", "", "^CD^Cc"),
        ("", "[I:propagate-accidentals not]", "^CDCc"),
        ("", "", "^CD^C^c"),
    ],
)
def test_accidental_scope_follows_the_instruction(header, inline_field, expected):
    assert read_notes(f"{inline_field}^CDCc|GA|]", header).pitch.tolist() == parse_pitches(f"{expected} GA")


@pytest.mark.parametrize(
    ("music", "expected_onsets_s"),
    [
        ("C<D E>>F GA", [0, 0.5, 2, 3.75, 4, 5]),
        ("(3:2:2C2D [EG]2 F// G3/4 A", [0, 4 / 3, 2, 4, 4.25, 5]),
        ("[M:3/4]CDE|Z2|FGA", [0, 1, 2, 9, 10, 11]),
        ("CDE[Q:1/4=120]FG[L:1/2]AB", [0, 1, 2, 3, 3.5, 4, 5]),
        ("cde & C3|fga", [0, 1, 2, 3, 4, 5]),
        ("CD[G\nE]FGA", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_lengths_and_tempo_give_onsets(music, expected_onsets_s):
    assert read_notes(music).onset_s == pytest.approx(expected_onsets_s, abs=0.01)


def test_times_match_those_in_released_libraries():
    """A stored tune is identified by a hash of its times: 480 ticks a beat, and onsets one tick late."""
    notes = read_notes("C(3DEFGA")
    assert notes.onset_s * 480 == pytest.approx([1, 481, 801, 1121, 1441, 1921], abs=1e-3)
    assert notes.offset_s * 480 == pytest.approx([480, 800, 1120, 1440, 1920, 2400], abs=1e-3)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("|]\nAABB", ""),
        ("|\nAABB", ""),
        ("||\nA B A C\nN:A note", ""),
        ("|]\n(AB)x2 C", ""),
        ("|]\nA2B2", ""),
        ("|]\n(AB)3", ""),
        ("|]\naabb", ""),
        ("||\nA2B2", "AB"),
        ("|\nABA", "ABA"),
        ("||\nAB\n|c|]", "ABc"),
    ],
)
def test_part_order_after_a_tune_is_not_notes(ending, expected):
    assert read_notes(f"CDEF|GAGE{ending}").pitch.tolist() == parse_pitches(f"CDEF GAGE {expected}")


@pytest.mark.parametrize(("german_key", "english_key"), [("Es", "Eb"), ("As", "Ab")])
def test_german_flat_key_is_read(german_key, english_key):
    actual, expected = (
        read_notes(f"[K:{key}]CDEF|GABc|").pitch.tolist() for key in (german_key, english_key)
    )
    assert actual == expected


def test_long_book_header_is_not_copied_into_each_tune():
    text = f"%abc\nC:{'a' * 100_000}\n\n" + build_text("CDEFGA")
    [(_, entry)] = split_tunebook(text)
    assert sum(map(len, entry.header)) < 3 * MAX_TEXT_CHARS


def test_continuation_lines_extend_their_field():
    header = "T:The Long Road\n% comment\n+:to the\n+: Harbour\nC:Ann\n+:Other\n"
    [tune] = parse_notation(build_text("CDEFGA", header).encode())
    assert (tune.title, tune.artist) == ("The Long Road to the Harbour", "Ann Other")


@pytest.mark.parametrize(
    ("declaration", "title", "codec"),
    [
        ("%%abc-charset iso-8859-2", "Łódź", "iso-8859-2"),
        ("I:abc-charset ISO-8859-5", "Утро", "iso-8859-5"),
        ("%%abc-charset iso-8859-2", "Łódź", "utf-8"),
        ("%%abc-charset utf-8", "Früh", "cp1252"),
    ],
)
def test_declared_charset_is_used(declaration, title, codec):
    text = f"%abc\n{declaration}\n\n" + build_text("CDEFGA", f"T:{title}\n")
    assert parse_notation(text.encode(codec))[0].title == title


def test_unknown_charset_is_refused():
    with pytest.raises(InputError, match="unknown abc-charset 'latin-99'"):
        parse_notation(build_text("CDEFGA", "%%abc-charset latin-99\nT:Früh\n").encode("cp1252"))


def test_long_rest_is_refused():
    with pytest.raises(InputError, match="at most 2 hours"):
        read_notes("CDEF|Z99999999|GAGE|]")


@pytest.mark.parametrize(
    ("limit_name", "limit", "message"),
    [("MAX_TUNEBOOK_CPU_S", -1, "of CPU time"), ("MAX_NOTATION_TOTAL_S", 10, "hours in all")],
)
def test_reading_stops_at_a_tunebook_limit(monkeypatch, limit_name, limit, message):
    read_tune, read_entries = abc._read_tune, []
    monkeypatch.setattr(abc, "_read_tune", lambda entry: read_entries.append(entry) or read_tune(entry))
    monkeypatch.setattr(abc, limit_name, limit)
    with pytest.raises(InputError, match=message):
        parse_notation(build_text("CDEFGA").encode() * 20)
    assert len(read_entries) <= 2


@pytest.mark.parametrize(
    "filler",
    [" " * 10**6 + "z\n", "1" * 10**6 + "zz\n", ":" * 10**6, '"' + '\\"' * 10**5],
    ids=["spaces", "digits", "colons", "escaped quotes"],
)
def test_typed_notes_do_not_backtrack(monkeypatch, filler):
    """At this size a quadratic pattern would not finish."""
    monkeypatch.setattr(typed_notes, "MAX_TYPED_CHARS", 2 * len(filler))
    assert b"G A B c d e" in typed_notes.convert_typed_notes(f"K:C C{filler} z\nG A B c d e")


def test_tunebook_is_refused_as_a_query_before_parsing(monkeypatch):
    monkeypatch.setattr(abc, "_read_tune", None)
    with pytest.raises(InputError, match="holds 3 tunes"):
        parse_notation(build_text("CDEFGA").encode() * 3, is_query=True)
