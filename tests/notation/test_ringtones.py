import contextlib
import wave

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humdex import Library
from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_FILE_BYTES
from humdex.demo import TUNES_PATH
from humdex.notation.imelody import read_imelody
from humdex.notation.reader import read_notation
from humdex.notation.rtttl import read_rtttl

CANONICAL_RTTTL = "Frère:d=4,o=5,b=120:8c#6,a.4,p,b,16g,2e"


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, encoding="utf-8"):
        path = tmp_path / "tone.wav"
        path.write_bytes(text.encode(encoding))
        return read_notation(path)

    return read_text


def build_imelody(melody, beat=120):
    return f"BEGIN:IMELODY\r\nVERSION:1.2\r\nNAME:Bells\r\nBEAT:{beat}\r\nMELODY:{melody}\r\nEND:IMELODY\r\n"


def get_pitches(tune):
    return tune.lines[0].melody.pitch.tolist()


def assert_is_canonical_tune(tunes):
    (tune,) = tunes
    assert (tune.title, tune.extractor) == ("Frère", "rtttl")
    assert get_pitches(tune) == [85, 69, 83, 79, 76]
    assert tune.lines[0].melody.onset_s.tolist() == [0, 0.25, 1.5, 2, 2.125]
    assert tune.lines[0].melody.duration_s == 3.125


@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_RTTTL,
        "Frère:d=4,o=5,b=120:8#c6,.a4,p,h,16g,2e,",
        "Frère:d=4,o=5,b=120:8c6#,a4.,p,b,16g,2e;",
        "Frère : B=120BPM, O=5 : 8C_6, A.4, P, B, 16 G, 2E",
        "Frère: :d=4,o=5,b=120,l=15:8c#6 a.4 p b 16g 2e",
        "Frère:d=4,o=5,b=120,8c#6,a.4,p,b,16g,2e",
        "Frère:\nd=4,\no=5,b=120:\n8c#6,a.4\np,b,1\n6g,\n\n2e",
        "Frère:d=4,o=5,b=120:8c\r#6,a.4,p,b,16g,2e\r\x1a",
        "Frère\nd=4,o=5,b=120:8c#6,a.4,p,b,16g,2e",
        f"My tones\n\n{CANONICAL_RTTTL}\n# a comment\nBach\nThanks, and enjoy!",
        f'"{CANONICAL_RTTTL}"\n',
    ],
)
def test_rtttl_dialects_give_the_same_tune(read_text, text):
    assert_is_canonical_tune(read_text(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_rtttl_encodings_give_the_same_tune(read_text, encoding):
    assert_is_canonical_tune(read_text(CANONICAL_RTTTL + "\r\n", encoding))


@pytest.fixture(params=["Act 2: Finale::", "Act 2: Finale:"])
def tune_without_settings(read_text, request):
    (tune,) = read_text(request.param + "c,d,e,f,g")
    return tune


def test_rtttl_name_may_contain_a_colon(tune_without_settings):
    assert tune_without_settings.title == "Act 2: Finale"


def test_rtttl_without_settings_uses_the_defaults(tune_without_settings):
    assert get_pitches(tune_without_settings) == [84, 86, 88, 89, 91]
    assert tune_without_settings.lines[0].melody.duration_s == pytest.approx(5 * 60 / 63)


def test_rtttl_converter_octave_marks_are_mapped(read_text):
    assert get_pitches(read_text("x:d=32,o=5,b=300:h.3,c.,c.2,c.4")[0]) == [71, 72, 84, 96]


def test_rtttl_octave_3_is_literal_with_other_settings(read_text):
    assert get_pitches(read_text("x:d=4,o=4,b=100:b3,c,c5")[0]) == [59, 60, 72]


def test_invalid_tune_does_not_affect_the_others(read_text):
    first, error, last = read_text("A:d=4,o=5,b=90:c,d\n\nB:d=4,o=5,b=90:c,x\nC:d=4,o=5,b=90:e,f")
    assert (get_pitches(first), get_pitches(last)) == ([72, 74], [76, 77])
    assert "line 3: 'x' is not a note" in str(error)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x:d=4,o=5,b=1:c,d", "tempo b=1"),
        ("x:d=4,o=5,b=slow:c,d", "'slow'"),
        ("x:d=4,o=5,b=90:c,816d", "duration 816"),
        ("x:d=5,o=5,b=90:c,d", "d has the duration 5"),
        ("x:d=4,o=5,b=90:c,d,e,f,g,8,d", "'8' is not a note"),
        ("x:d=4,o=5,b=90:c,8,d", "'8' is not a note"),
        ("x:d=4,o=5,b=90:c,d1,e6", "octave 1"),
        ("x:d=4,o=5,b=90:p,p", "no notes"),
        ("x:d=4,o=5,b=90:c,d,\nxx, e", "'xx'"),
        pytest.param("x:d=1,o=5,b=4:" + "c," * 200, "2 hours", id="long"),
        pytest.param(("x:d=1,o=5,b=4:" + "c,d," * 50 + "\n") * 30, "50 hours in all", id="slow tunes"),
        pytest.param("x:d=32,o=5,b=900:" + "c," * 100_001, "100,000 notes", id="many notes"),
        pytest.param("x:d=1,o=5,b=4:" + " " * MAX_NOTATION_FILE_BYTES, "16 MiB", id="large"),
        (build_imelody("c2x9"), "'x9'"),
        (build_imelody("(c2d2"), "never closed"),
        (build_imelody("c2", beat=0), "BEAT"),
        ("BEGIN:IMELODY\nMELODY:c2d2", "cut short"),
    ],
)
def test_invalid_ringtone_error_names_the_cause(read_text, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_text(text)


@pytest.mark.parametrize("ending", [",16", ",8#,\r\n", " 16", ",8c6r"])
def test_truncated_last_note_is_dropped(read_text, ending):
    tunes = read_text(CANONICAL_RTTTL + ending)
    assert_is_canonical_tune(tunes)
    assert f"ends in {ending.strip().strip(',')!r}" in tunes[0].warning


def test_zero_tempo_uses_the_fallback_tempo(read_text):
    (tune,) = read_text("x:d=4,o=5,b=0:c,d,e,f,g")
    assert tune.lines[0].melody.duration_s == pytest.approx(5 * 60 / 125)
    assert "b=0" in tune.warning


@pytest.mark.parametrize("title", ["Theme", "ThemeV2.", "Main Theme", "ThemeSon", "Ring tone 1", "MELODY"])
def test_generic_title_is_replaced_by_the_file_name(tmp_path, title):
    (tmp_path / "Harbour Lights.txt").write_text(f"{title}:d=4,o=5,b=90:c,d,e,f,g,a,b,c6")
    with Library(tmp_path / "library") as library:
        assert [song.title for song in library.add(tmp_path / "Harbour Lights.txt")] == ["Harbour Lights"]


@pytest.mark.parametrize("titles", [["Theme Park"], ["Song 2"], ["Love Theme"], ["Intro", "Theme", "Tune 3"]])
def test_specific_titles_and_titles_in_a_collection_are_preserved(read_text, titles):
    tunes = read_text("".join(f"{title}:d=4,o=5,b=90:c,d\n" for title in titles))
    assert [tune.title for tune in tunes] == titles


def test_large_collection_is_within_the_duration_limit(read_text):
    tunes = read_text("x:d=1,o=5,b=120:c,d,e,f,g,a,b,c6,b,a,g,f,e,d,c\n" * 2000)
    assert sum(tune.lines[0].melody.duration_s for tune in tunes) == 60_000


def test_imelody_octave_prefix_applies_to_one_note(read_text):
    assert get_pitches(read_text(build_imelody("*5c2d2(*3#f2g2@2)*6a2r2a2"))[0]) == [
        84,
        74,
        66,
        79,
        66,
        79,
        105,
        81,
    ]


@pytest.fixture
def imelody_tune(read_text):
    (tune,) = read_text(build_imelody("V7a2(#c3.&e3;@2V+)ledonr2*\r\n 5c1:vibeoffV-d5"))
    return tune


def test_imelody_gives_title_and_extractor(imelody_tune):
    assert (imelody_tune.title, imelody_tune.extractor) == ("Bells", "imelody")


def test_imelody_gives_pitches(imelody_tune):
    assert get_pitches(imelody_tune) == [81, 73, 75, 73, 75, 84, 74]


def test_imelody_gives_durations(imelody_tune):
    notes = imelody_tune.lines[0].melody
    expected_durations_s = [0.5, 0.375, 1 / 6, 0.375, 1 / 6, 1.75, 0.0625]
    np.testing.assert_allclose(notes.offset_s - notes.onset_s, expected_durations_s, atol=1e-5)


@pytest.mark.parametrize("text", ["", "path,title\na.mid,Live: a, b\n", "#EXTM3U\n#EXTINF:1,a\na.mp3"])
def test_other_text_is_not_notation(read_text, text):
    assert read_text(text) is None


def test_audio_is_not_notation(tmp_path):
    with wave.open(str(tmp_path / "a.mid"), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(CANONICAL_RTTTL.encode())
    assert read_notation(tmp_path / "a.mid") is None


def test_demo_tunes_load():
    tunes = {tune.title: tune for tune in read_notation(TUNES_PATH)}
    assert len(tunes) == len(TUNES_PATH.read_bytes().splitlines())
    assert np.diff(get_pitches(tunes["Happy Birthday to You"])[:6]).tolist() == [0, 2, -2, 5, -1]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("abcdhpr0123468#_.,:;=()@*&v \n", max_size=30))
def test_any_text_gives_ordered_notes_or_an_error(text):
    for reader, source in (
        (read_rtttl, f"x:d=4,o=5,b=90:c,{text}"),
        (read_imelody, build_imelody(f"c2{text}")),
    ):
        with contextlib.suppress(InputError):
            for tune in reader(source.encode()):
                if not isinstance(tune, InputError):
                    notes = tune.lines[0].melody
                    assert (notes.offset_s > notes.onset_s).all()
                    assert (notes.onset_s[1:] >= notes.offset_s[:-1]).all()
