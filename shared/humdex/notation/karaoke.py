"""Read the title, artist and lyrics of a karaoke MIDI file."""

import re
from dataclasses import dataclass

import numpy as np

from humdex.notation.midi_events import LYRIC, TEXT, Track
from humdex.notation.text import collapse_whitespace, normalize_title
from humdex.runtime.arrays import Float32Array
from humdex.text.encoding import decode_text

# TEXT events also hold credits and comments. They count as lyrics if they have this many distinct times.
MIN_TEXT_TIME_COUNT = 24

_CREDIT = re.compile(
    r"(seq|kar|midi|words|lyrics|arranged).*\bby\b|copyright\b|\(c\)|.*(www\.|://|@|©)", re.IGNORECASE
)
_TITLE_LABEL = re.compile(r"^title ?: *", re.IGNORECASE)
_ARTIST_LABEL = re.compile(r"^(artist ?:|(performed |sung )?by\b:?) *", re.IGNORECASE)
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1f]")


@dataclass(frozen=True)
class TextEvent:
    """A TEXT or LYRIC event."""

    kind: int
    track_index: int
    time_s: float
    text: bytes


@dataclass(frozen=True, eq=False)
class KaraokeMetadata:
    """Karaoke metadata. `syllable_s` has each syllable's time in seconds. Any field may be empty."""

    title: str
    artist: str
    lyrics: str
    syllable_s: Float32Array


def read_karaoke(tracks: list[Track]) -> KaraokeMetadata:
    """Return the karaoke metadata in the TEXT and LYRIC events of `tracks`."""
    text_events = [
        TextEvent(kind, track_index, time_s, text)
        for track_index, midi_track in enumerate(tracks)
        for time_s, kind, text in midi_track.meta_events
        if kind in (TEXT, LYRIC) and text and not _CONTROL_BYTE.search(text)
    ]
    # The @T lines hold the title, the artist and the sequencer, in that order. The artist may be missing.
    headings = (event.text.removeprefix(b"@T") for event in text_events if event.text.startswith(b"@T"))
    title = _parse_heading(next(headings, b""), _TITLE_LABEL)
    artist = _parse_heading(next(headings, b""), _ARTIST_LABEL)
    syllables = _select_syllables(text_events)
    text = decode_text(b"".join(event.text.rstrip(b"\0") for event in syllables)) if syllables else ""
    lines = filter(None, map(collapse_whitespace, re.split(r"[/\\\r\n]", text)))
    times_s = np.array([event.time_s for event in syllables if event.text.strip()], np.float32)
    return KaraokeMetadata(title, artist, "\n".join(lines), times_s)


def _parse_heading(data: bytes, label: re.Pattern[str]) -> str:
    """Return an @T line's text without `label`, or "" if it is a placeholder or a sequencer's credit."""
    heading = decode_text(data).strip()
    return "" if _CREDIT.match(heading) else normalize_title(label.sub("", heading))


def _select_syllables(text_events: list[TextEvent]) -> list[TextEvent]:
    """Return the group of `text_events`, by kind and track, that has the most distinct times.

    Files often contain their lyrics twice. Headers (@) and chord names (%) are excluded.
    """
    has_kar_header = any(event.text.startswith(b"@K") for event in text_events)
    groups: dict[tuple[int, int], list[TextEvent]] = {}
    for event in text_events:
        if not event.text.startswith((b"@", b"%")):
            groups.setdefault((event.kind, event.track_index), []).append(event)
    time_counts = {key: len({event.time_s for event in group}) for key, group in groups.items()}
    min_time_counts = {LYRIC: 2, TEXT: 2 if has_kar_header else MIN_TEXT_TIME_COUNT}
    lyric_keys = [
        (kind, track_index)
        for kind, track_index in groups
        if time_counts[kind, track_index] >= min_time_counts[kind]
    ]
    return groups[max(lyric_keys, key=time_counts.__getitem__)] if lyric_keys else []
