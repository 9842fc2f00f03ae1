"""Builders of MusicXML and kern scores. Every tune here was composed for its test."""

import io
import zipfile

from humdex.notation.reader import parse_notation

KERN_HYMN = """!!!COM: Other, Ann
!!!OTL: Fr&uuml;h am Tor
!!!AGN: hymn
**kern\t**kern
*k[f#]\t*k[f#]
*M3/4\t*M3/4
=1\t=1
2G\t4g
.\t8qb
.\t4a
4D\t[4b-
=2\t=2
4E\t4b-]
4C\t12cc
.\t12dd
.\t12cc
4D\t4f#
=3\t=3
2.GG\t2.g
==\t==
*-\t*-
"""


def build_quarter_note(step, duration=1, alter=0, extra_xml=""):
    """Return a quarter note in octave 4, with `extra_xml` after its duration."""
    pitch = f"<pitch><step>{step}</step><alter>{alter}</alter><octave>4</octave></pitch>"
    return f"<note>{pitch}<duration>{duration}</duration>{extra_xml}<type>quarter</type></note>"


def build_dawn_score(doctype="", title="Früh am Tor"):
    """Return a score with a grace note, lyrics, two endings and a tie, which plays `DAWN_PITCHES`."""
    grace = build_quarter_note("A").replace("<note>", "<note><grace/>").replace("<duration>1</duration>", "")
    chord = "<harmony><root><root-step>B</root-step></root><kind>major</kind></harmony>"
    syllables = [
        f"<lyric><syllabic>{position}</syllabic><text>{text}</text></lyric>"
        for position, text in (("begin", "Mor"), ("end", "gen"))
    ]
    bars = [
        "<attributes><divisions>1</divisions><key><fifths>1</fifths></key>"
        "<time><beats>2</beats><beat-type>4</beat-type></time></attributes>"
        f'<sound tempo="60"/>{chord}{build_quarter_note("D", extra_xml=syllables[0])}{grace}'
        + build_quarter_note("F", alter=1, extra_xml=syllables[1]),
        '<barline location="left"><ending number="1" type="start"/></barline>'
        f"{build_quarter_note('G')}{build_quarter_note('E')}"
        '<barline><ending number="1" type="stop"/><repeat direction="backward"/></barline>',
        '<barline location="left"><ending number="2" type="start"/></barline>'
        + build_quarter_note("B", alter=-1)
        + build_quarter_note("A", extra_xml='<tie type="start"/>')
        + '<barline><ending number="2" type="stop"/></barline>',
        build_quarter_note("A", extra_xml='<tie type="stop"/>') + build_quarter_note("D"),
    ]
    measures = "\n".join(f'<measure number="{number}">{bar}</measure>' for number, bar in enumerate(bars, 1))
    return f"""<?xml version="1.0" encoding="UTF-8"?>{doctype}
<score-partwise version="4.0"><work><work-title>{title}</work-title></work>
<movement-title>Dawn</movement-title>
<identification><creator type="composer">Ann Other</creator></identification>
<part-list><score-part id="P1"><part-name>Flute</part-name></score-part></part-list>
<part id="P1">{measures}</part></score-partwise>"""


DAWN_PITCHES = [62, 66, 67, 64, 62, 66, 70, 69, 62]


def build_archive(members, path="score.xml", method=zipfile.ZIP_DEFLATED):
    """Return an MXL archive of `members` (content by name) whose container names `path` as the score."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("META-INF/container.xml", f'<container><rootfile full-path="{path}"/></container>')
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def read_tunes(text):
    return parse_notation(text if isinstance(text, bytes) else text.encode())


def get_pitches(tune):
    return tune.lines[0].melody.pitch.tolist()


def build_notes(steps, duration=6, *, prefix="", suffix="", alter=0):
    """Return a note in octave 4 for each letter of `steps`. A quarter note has 6 divisions."""
    return "".join(
        f"<note>{prefix}<pitch><step>{step}</step><alter>{alter}</alter><octave>4</octave></pitch>"
        f"<duration>{duration}</duration>{suffix}</note>"
        for step in steps
    )


def build_score(*parts, header="", doctype="", attributes="", tempo='<sound tempo="60"/>'):
    """Return a score in 4/4. Each of `parts` is a list of the contents of its measures."""
    time = "<time><beats>4</beats><beat-type>4</beat-type></time>"
    opening = f"<attributes><divisions>6</divisions>{time}{attributes}</attributes>{tempo}"
    definitions = "".join(
        f'<score-part id="P{index}"><part-name/></score-part>' for index in range(len(parts))
    )
    bodies = "".join(
        f'<part id="P{index}">'
        + "".join(
            f'<measure number="{number}">{content}</measure>'
            for number, content in enumerate([opening + first, *others], 1)
        )
        + "</part>"
        for index, (first, *others) in enumerate(parts)
    )
    return f"{doctype}<score-partwise>{header}<part-list>{definitions}</part-list>{bodies}</score-partwise>"


def convert_to_pitches(steps):
    return [60 + "C D EF G A B".index(step) for step in steps]
