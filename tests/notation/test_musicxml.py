"""The notes, metadata and limits of MusicXML scores."""

import os
import zipfile

import pytest
from support.score_builders import (
    DAWN_PITCHES,
    build_archive,
    build_dawn_score,
    build_notes,
    build_score,
    convert_to_pitches,
    get_pitches,
    read_tunes,
)

from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_FILE_BYTES

FIRST, SECOND = build_notes("CDEF"), build_notes("GAGE")
BOTH_PITCHES = convert_to_pitches("CDEFGAGE")
MEASURE_REST = '<note><rest measure="yes"/><duration>24</duration></note>'
TRIPLET = (
    "<type>eighth</type><time-modification><actual-notes>3</actual-notes>"
    "<normal-notes>2</normal-notes></time-modification>"
)


def read_melody(*parts, **options):
    return read_tunes(build_score(*parts, **options))[0].lines[0].melody


def build_transpose(semitones, octaves=0):
    return (
        f"<transpose><chromatic>{semitones}</chromatic><octave-change>{octaves}</octave-change></transpose>"
    )


def build_credit(credit_type, text):
    return f"<credit><credit-type>{credit_type}</credit-type><credit-words>{text}</credit-words></credit>"


def build_tablature(tuning):
    lines = "".join(
        f'<staff-tuning line="{line}"><tuning-step>{step}</tuning-step>'
        f"<tuning-octave>{octave}</tuning-octave></staff-tuning>"
        for line, (step, octave) in enumerate(tuning.split(), 1)
    )
    details = f"<staff-details><staff-lines>{len(tuning.split())}</staff-lines>{lines}</staff-details>"
    fret = (
        "<type>quarter</type><notations><technical><string>2</string><fret>1</fret></technical></notations>"
    )
    clef = f"<attributes><clef><sign>TAB</sign><line>5</line></clef>{details}</attributes>"
    return [clef + build_notes("CDEF", suffix=fret), build_notes("GAGE", suffix=fret)]


@pytest.mark.parametrize(
    "data",
    [
        build_dawn_score().encode("utf-16"),
        ("\n" + build_dawn_score()).encode("cp1252"),
        build_archive({"other.xml": "<a/>", "a/b.xml": build_dawn_score()}, "a/b.xml"),
    ],
    ids=["utf-16", "cp1252", "mxl"],
)
def test_a_score_gives_its_notes_and_metadata(data):
    [tune] = read_tunes(data)
    assert (tune.title, tune.artist, tune.other_names) == ("Früh am Tor", "Ann Other", ("Dawn",))
    assert tune.lyrics == "Morgen"
    assert get_pitches(tune) == DAWN_PITCHES
    assert tune.lines[0].melody.onset_s == pytest.approx([0, 1, 2, 3, 4, 5, 6, 7, 9], abs=0.01)


def test_a_few_foreign_letters_among_much_markup_are_kept():
    assert read_tunes(build_dawn_score(title="Früh am Tor 惧杠济棺"))[0].title == "Früh am Tor 惧杠济棺"


def test_musicxml_opens_no_other_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "fifo")  # A parser that opened it would block.
    assert (
        get_pitches(read_tunes(build_dawn_score(f'<!DOCTYPE score-partwise SYSTEM "{pipe}">'))[0])
        == DAWN_PITCHES
    )
    with pytest.raises(InputError, match="entities"):
        read_tunes(build_dawn_score(f'<!DOCTYPE score-partwise [<!ENTITY a SYSTEM "{pipe}">]>', title="&a;"))
    with pytest.raises(InputError, match="holds no MusicXML"):
        read_tunes(build_archive({}, pipe))


@pytest.mark.parametrize(
    ("measure", "expected_onsets_s"),
    [
        (build_notes("CDE", 2, suffix=TRIPLET) + build_notes("F", 18), [0, 1 / 3, 2 / 3, 1, 4]),
        (build_notes("C", 12) + build_notes("DE", 3) + build_notes("F"), [0, 2, 2.5, 3, 4]),
        (build_notes("CDEF", suffix="<type>16th</type>"), [0, 1, 2, 3, 4]),
        (build_notes("CDEF", "", suffix="<type>eighth</type><dot/>"), [0, 0.75, 1.5, 2.25, 3]),
        (build_notes("CDEF", 3) + "<forward><duration>12</duration></forward>", [0, 0.5, 1, 1.5, 4]),
        (build_notes("CD") + '<sound tempo="120"/>' + build_notes("EF"), [0, 1, 2, 2.5, 3]),
        (
            build_notes("CD") + "<attributes><divisions>12</divisions></attributes>" + build_notes("EF"),
            [0, 1, 2, 2.5, 3],
        ),
    ],
    ids=["triplet", "no type", "wrong type", "no duration", "forward", "tempo change", "divisions change"],
)
def test_onsets_follow_the_durations(measure, expected_onsets_s):
    assert read_melody([measure, SECOND]).onset_s[:5] == pytest.approx(expected_onsets_s)


def test_a_metronome_mark_sets_the_tempo():
    mark = "<beat-unit>quarter</beat-unit><beat-unit-dot/><per-minute>c. 80</per-minute>"
    tempo = f"<direction><direction-type><metronome>{mark}</metronome></direction-type></direction>"
    assert read_melody([FIRST, SECOND], tempo=tempo).onset_s[1] == 0.5


@pytest.mark.parametrize("content", [FIRST, MEASURE_REST, ""], ids=["notes", "rest", "empty"])
def test_a_measure_repeat_is_played(content):
    style = (
        '<attributes><measure-style><measure-repeat type="{}">1</measure-repeat></measure-style></attributes>'
    )
    melody = read_melody([FIRST, style.format("start") + content, style.format("stop") + SECOND])
    assert melody.pitch.tolist() == convert_to_pitches("CDEFCDEFGAGE")
    assert melody.onset_s.tolist() == list(range(12))


def test_cue_notes_are_silent_and_take_time():
    cues = build_notes("AGF", prefix="<cue/>") + build_notes("B", prefix="<cue/><chord/>")
    melody = read_melody([FIRST, cues + build_notes("E", prefix="<cue/>"), SECOND])
    assert (melody.pitch.tolist(), melody.onset_s[4]) == (BOTH_PITCHES, 8)


@pytest.mark.parametrize("is_within_measure", [False, True])
def test_a_transposition_holds_until_the_next(is_within_measure):
    second = f"<attributes>{build_transpose(5, -1)}</attributes>{SECOND}"
    measures = [FIRST + second] if is_within_measure else [FIRST, second]
    melody = read_melody(measures, attributes=build_transpose(-2))
    assert melody.pitch.tolist() == [58, 60, 62, 63, 60, 62, 60, 57]


def test_microtones_are_kept():
    melody = read_melody([build_notes("CDEF", alter=-0.5), build_notes("GAGE", alter=0.25)])
    assert melody.pitch.tolist() == [59.5, 61.5, 63.5, 64.5, 67.25, 69.25, 67.25, 64.25]


def test_an_octave_line_does_not_shift_the_pitch_again():
    shift = '<direction><direction-type><octave-shift type="{}" size="8"/></direction-type></direction>'
    assert (
        read_melody([shift.format("down") + FIRST + shift.format("stop"), SECOND]).pitch.tolist()
        == BOTH_PITCHES
    )


def test_a_tie_to_another_pitch_deletes_no_note():
    tied = build_notes("F", suffix='<tie type="start"/>') + build_notes("G", suffix='<tie type="stop"/>')
    assert read_melody([build_notes("CDE") + tied + build_notes("AGE")]).pitch.tolist() == BOTH_PITCHES


def test_a_voice_that_crosses_staves_is_one_line():
    upper, lower = (f"<voice>1</voice><staff>{number}</staff>" for number in (1, 2))
    melody = read_melody([build_notes("CDEF", suffix=upper), build_notes("GAGE", suffix=lower)])
    assert melody.pitch.tolist() == BOTH_PITCHES


@pytest.mark.parametrize("voice", ["", "<voice>1</voice>"])
def test_each_staff_of_a_part_is_a_line(voice):
    upper = build_notes("CDEFGAGE", suffix=f"{voice}<staff>1</staff>")
    lower = build_notes("BAGFAGFB", suffix=f"{voice}<staff>2</staff>", alter=-1)
    [tune] = read_tunes(build_score([f"{upper}<backup><duration>48</duration></backup>{lower}"]))
    assert [line.melody.pitch.tolist() for line in tune.lines] == [
        BOTH_PITCHES,
        [70, 68, 66, 64, 68, 66, 64, 70],
    ]


def test_the_top_note_of_a_chord_is_the_melody():
    chords = "".join(build_notes("C", alter=-1) + build_notes(step, prefix="<chord/>") for step in "CDEF")
    assert read_melody([chords, SECOND]).pitch.tolist() == BOTH_PITCHES


def test_a_whole_measure_rest_does_not_lengthen_a_pickup():
    melody = read_melody([build_notes("B"), FIRST, SECOND], [MEASURE_REST] * 3)
    assert melody.onset_s.tolist() == list(range(9))


def test_a_percussion_part_is_no_line():
    drums = ["<attributes><clef><sign>percussion</sign></clef></attributes>" + build_notes("CECE")] * 2
    [tune] = read_tunes(build_score(drums, [FIRST, SECOND]))
    assert [line.melody.pitch.tolist() for line in tune.lines] == [BOTH_PITCHES]


@pytest.mark.parametrize(
    "parts",
    [[build_tablature("E2 A2 D3 G3 B3 E4")], [[FIRST, SECOND], build_tablature("G4 D3 G3 B3 D4")]],
    ids=["guitar", "banjo"],
)
def test_tablature_is_read_by_its_pitches(parts):
    [tune] = read_tunes(build_score(*parts))
    assert [line.melody.pitch.tolist() for line in tune.lines] == [BOTH_PITCHES]


@pytest.mark.parametrize(
    ("work_title", "software", "expected"),
    [
        ("Unbenannte Partitur", "", "Lamp Song"),
        ("Partition sans titre", "", "Lamp Song"),
        ("Namnlöst partitur", "", "Lamp Song"),
        ("Partitura senza titolo", "", "Lamp Song"),
        ("無題のスコア", "", "Lamp Song"),
        ("제목 없는 악보", "", "Lamp Song"),
        ("Nimetön partituuri", "MuseScore 4.4", "Lamp Song"),
        ("An Unlisted Placeholder", "MuseScore 4.4", "Lamp Song"),
        ("Four Lamp Songs", "", "Four Lamp Songs"),
    ],
)
def test_the_credit_replaces_a_placeholder_title(work_title, software, expected):
    header = (
        f"<work><work-title>{work_title}</work-title></work>"
        f"<identification><encoding><software>{software}</software></encoding></identification>"
    )
    [tune] = read_tunes(build_score([FIRST, SECOND], header=header + build_credit("title", "Lamp Song")))
    assert tune.title == expected


@pytest.mark.parametrize(
    ("creator", "expected"),
    [("", "Ann Other"), ("Komponist / Arrangeur", "Ann Other"), ("A. Other", "A. Other")],
)
def test_the_credit_replaces_a_missing_composer(creator, expected):
    header = f'<identification><creator type="composer">{creator}</creator></identification>'
    [tune] = read_tunes(build_score([FIRST, SECOND], header=header + build_credit("composer", "Ann Other")))
    assert tune.artist == expected


@pytest.mark.parametrize(
    ("title", "declared_encoding", "actual_encoding"),
    [
        ("Łódź", "ISO-8859-2", "iso-8859-2"),
        ("さくら", "Shift_JIS", "shift_jis"),
        ("Łódź", "ISO-8859-2", "utf-8"),
        ("Früh", "ISO-8859-1", "utf-8"),
        ("Früh", "windows-1252", "utf-8"),
        ("Früh", "EUC-JP", "cp1252"),
        ("Früh", "UTF-16", "cp1252"),
        ("Früh", "ANSI-Western", "cp1252"),
    ],
)
def test_the_declared_encoding_is_used_unless_it_is_stale(title, declared_encoding, actual_encoding):
    score = build_dawn_score(title=title).replace("UTF-8", declared_encoding)
    assert read_tunes(score.encode(actual_encoding))[0].title == title


def test_a_tempo_between_the_notes_of_a_chord_does_not_split_it():
    chord = build_notes("C") + '<sound tempo="60"/>' + build_notes("G", prefix="<chord/>")
    melody = read_melody([chord + build_notes("DEF"), SECOND])
    assert melody.pitch.tolist() == convert_to_pitches("GDEFGAGE")


def test_a_long_namespace_is_not_copied_into_each_name():
    elements = "".join(f"<e{index}/>" for index in range(20_000))
    header = f'<x xmlns="{"n" * 100_000}">{elements}</x>'
    assert read_melody([FIRST, SECOND], header=header).pitch.tolist() == BOTH_PITCHES


def build_repeat(count):
    return f'<barline><repeat direction="backward" times="{count}"/></barline>'


REFUSED_SCORES = [
    ("cut short", build_dawn_score()[:-99]),
    ("cut short", build_archive({"score.xml": build_dawn_score()})[:-99]),
    ("at most 16 MiB", build_archive({"score.xml": b" " * (MAX_NOTATION_FILE_BYTES + 1)})),
    ("deflate", build_archive({"score.xml": build_dawn_score()}, method=zipfile.ZIP_BZIP2)),
    ("too deeply", build_dawn_score(title="<a>" * 5000 + "</a>" * 5000)),
    ("partwise", "<score-timewise/>"),
    ("no notes", "<score-partwise/>"),
    (
        "attribute lists",
        build_archive(
            {"score.xml": build_dawn_score('<!DOCTYPE score-partwise [<!ATTLIST note a CDATA "b">]>')}
        ),
    ),
    ("150,000 notes, rests", build_score([FIRST, SECOND + "<note/>" * 150_000])),
    ("512 parts", build_score(*[[FIRST]] * 513)),
    ("100,000 measures", build_score([FIRST, SECOND + build_repeat(10**30)])),
    ("2 hours", build_score([FIRST, SECOND + build_repeat(1000)])),
    ("2 hours", build_score([FIRST, SECOND + build_notes("C", 59_999)])),
    ("500,000 notes", build_score([build_notes("CD" * 50, 0.01) + build_repeat(6000)])),
    ("10,000 quarter notes", build_score([FIRST, SECOND + build_notes("C", 10**30)])),
    ("10,000 quarter notes", build_score([FIRST, SECOND + build_notes("C", -6)])),
    ("<duration> must be a number", build_score([FIRST, SECOND + build_notes("C", "long")])),
]


@pytest.mark.parametrize(("cause", "data"), REFUSED_SCORES, ids=[cause for cause, _ in REFUSED_SCORES])
def test_a_refused_score_names_its_cause(cause, data, capfd):
    with pytest.raises(InputError, match=cause):
        read_tunes(data)
    assert capfd.readouterr() == ("", "")
