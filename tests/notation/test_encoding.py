"""Decoding of text whose encoding is not declared."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humdex.text import encoding

CUE_SHEET = 'FILE "disc.flac" WAVE\r\n  TRACK 01 AUDIO\r\n    TITLE "{}"\r\n    INDEX 01 00:00:00\r\n'


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["Zoë", "Déjà vu", "© Ann", "Für Elise\0", "It\u2019s Late", "Piano", ""])
def test_short_western_text_is_decoded(title, codec):
    assert encoding.decode_text(title.encode(codec)) == title


@pytest.mark.parametrize(
    ("title", "codec"),
    [
        ("Подмосковные вечера", "cp1251"),
        ("月亮代表我的心", "gbk"),
        ("上を向いて歩こう", "shift_jis"),
        ("Früh am Tor", "cp1252"),
        ("Déjà vu", "cp1252"),
        ("It\u2019s Late", "cp1252"),
        ("© Ann", "cp1252"),
        ("Hyvää yötä", "cp1252"),
        ("Déjà vu", "utf-8"),
        ("Déjà vu", "utf-16"),
    ],
)
def test_cue_sheet_is_decoded(title, codec):
    sheet = CUE_SHEET.format(title)
    assert encoding.decode_cue_sheet(sheet.encode(codec)) == sheet


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.characters(codec="utf-8", min_codepoint=0xA0), min_size=1, max_size=8))
def test_cue_sheet_in_valid_utf8_is_never_misread(title):
    sheet = CUE_SHEET.format(title)
    assert encoding.decode_cue_sheet(sheet.encode()) == sheet
