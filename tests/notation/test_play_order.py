"""Repeats, endings and jumps in MusicXML."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.score_builders import build_notes, build_score, convert_to_pitches, get_pitches, read_tunes

SIGNS = {
    "|:": '<barline location="left"><repeat direction="forward"/></barline>',
    ":|": '<barline location="right"><repeat direction="backward"/></barline>',
    ":|3": '<barline location="right"><repeat direction="backward" times="3"/></barline>',
    "]": '<barline location="right"><ending number="1" type="stop"/></barline>',
    "segno": '<sound segno="s"/>',
    "coda": '<sound coda="c"/>',
    "tocoda": '<sound tocoda="c"/>',
    "fine": '<sound fine="yes"/>',
    "dc": '<sound dacapo="yes"/>',
    "ds": '<sound dalsegno="s"/>',
    "segno_sign": "<direction><direction-type><segno/></direction-type></direction>",
    "coda_sign": "<direction><direction-type><coda/></direction-type></direction>",
}


def build_element(token):
    """A letter is two half notes, `[1` starts an ending, and a token that is not in `SIGNS` is text."""
    if token in SIGNS:
        return SIGNS[token]
    if token.startswith("["):
        return f'<barline location="left"><ending number="{token[1:]}" type="start"/></barline>'
    if len(token) == 1:
        return build_notes(token * 2, 12, suffix="<type>half</type>")
    return f"<direction><direction-type><words>{token.replace('_', ' ')}</words></direction-type></direction>"


def read_played_pitches(measures):
    """Return one pitch per played measure. `measures` are separated by slashes."""
    contents = ["".join(map(build_element, measure.split())) for measure in measures.split("/")]
    return get_pitches(read_tunes(build_score(contents))[0])[::2]


@pytest.mark.parametrize(
    ("measures", "expected"),
    [
        ("C / |: D :| / E", "CDDE"),
        ("C :| / D :| / E", "CCDDE"),
        ("|: C / D :|3 / E", "CDCDCDE"),
        ("C / |: D / E", "CDE"),
        ("|: C / |: D :| / E :| / F", "CDDECDDEF"),
        ("|: C / [1 D ] :| / E", "CDCE"),
        ("|: C / [1 D ] :| / [2 E ] / F", "CDCEF"),
        ("|: C / [ D ] :| / [ E ] / F", "CDCEF"),
        ("|: C / [1,2 D ] :| / [3 E ]", "CDCDCE"),
        ("|: C / [1,3 D ] :| / [2 E ] :| / [4 F ]", "CDCECDCF"),
        ("|: C / [1 D ] / E :| / [2 F ]", "CDECF"),
        ("|: C / [1 D ] / E :| / F", "CDECF"),
        ("C / [1 D ] :| / [2 E ] / F / [1 G ] :| / [2 A ]", "CDCEFGFA"),
        ("C / [1 D ] :| / [2 |: E ] / F :| / G", "CDCEFEFG"),
        ("C / [1 D / |: E :| / F ] :| / [2 G ]", "CDEEFCG"),
        ("C / [1 |: D ] :| / E", "CDDE"),
        ("C / D fine / E dc", "CDECD"),
        ("|: C / [1 D ] :| / [2 E ] fine / F dc", "CDCEFCE"),
        ("C / segno D tocoda / E ds / coda |: F :|", "CDEDFF"),
        ("C / D Fine / E D.C._al_Fine", "CDECD"),
        ("C / segno_sign D To_Coda / E D.S._al_Coda / coda_sign F", "CDEDF"),
        ("C / segno_sign D coda_sign / E D.S._al_Coda / coda_sign F", "CDEDF"),
        ("C / segno_sign D coda_sign / E D.S. al_Coda / coda_sign F", "CDEDF"),
        ("C / segno_sign D al_Coda / E D.S. / coda_sign F", "CDEDF"),
        ("C fine / D dc / E", "CDCE"),
        ("C / D / E ds", "CDE"),
        ("C / D dolce / E", "CDE"),
    ],
)
def test_measures_are_played_in_order(measures, expected):
    assert read_played_pitches(measures) == convert_to_pitches(expected)


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from([*SIGNS, "[1", "[2", "[1,3", "["]), max_size=3), min_size=7, max_size=7)
)
def test_no_combination_of_marks_loses_a_measure(marks):
    measures = "/".join(" ".join([step, *tokens]) for step, tokens in zip("CDEFGAB", marks, strict=True))
    assert set(read_played_pitches(measures)) == set(convert_to_pitches("CDEFGAB"))
