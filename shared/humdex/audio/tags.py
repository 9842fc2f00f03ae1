"""Read a recording's title, artists, album, lyrics and chapters from its tags."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import mutagen
from av.container import InputContainer
from mutagen.aiff import AIFF
from mutagen.apev2 import APEv2
from mutagen.asf import ASF
from mutagen.dsdiff import DSDIFF
from mutagen.dsf import DSF
from mutagen.flac import FLAC
from mutagen.id3 import ID3, USLT, Encoding
from mutagen.mp4 import MP4
from mutagen.oggflac import OggFLAC
from mutagen.oggopus import OggOpus
from mutagen.oggspeex import OggSpeex
from mutagen.oggvorbis import OggVorbis
from mutagen.wave import WAVE

from humdex.audio.byte_ranges import FileSlice, split_id3
from humdex.audio.container import select_audio_stream
from humdex.audio.source import AudioSource, open_file
from humdex.results import Track
from humdex.text.encoding import decode_text

# A field's names in ID3, MP4, ASF, Vorbis comments, APEv2 and FFmpeg, in lower case.
_TITLE = ("tit2", "©nam", "title")
_ARTIST = ("tpe1", "©art", "artist", "author")
_ALBUM_ARTIST = ("tpe2", "aart", "wm/albumartist", "albumartist", "album artist", "album_artist")
_OTHER_ARTISTS = ("txxx:artists", "artists", "performer", "tcom", "©wrt", "wm/composer", "composer")
_ALBUM = ("talb", "©alb", "wm/albumtitle", "album")
_NUMBER = ("trck", "trkn", "wm/tracknumber", "tracknumber", "track")
_LYRICS = ("uslt", "©lyr", "wm/lyrics", "lyrics", "unsyncedlyrics", "unsynced lyrics", "txxx:uslt")
_CUE_SHEET = ("cuesheet", "txxx:cuesheet")
_KNOWN_FIELDS = {*_TITLE, *_ARTIST, *_ALBUM_ARTIST, *_OTHER_ARTISTS, *_ALBUM, *_NUMBER, *_LYRICS, *_CUE_SHEET}
_LANGUAGE = re.compile(r"(?<=^uslt):.*|(?<=^lyrics)-.*", re.DOTALL)
_FORMATS = [AIFF, ASF, DSDIFF, DSF, FLAC, MP4, OggFLAC, OggOpus, OggSpeex, OggVorbis, WAVE]
_ISRC = re.compile(r"[A-Z]{2}[A-Z0-9]{3}[0-9]{7}")  # FFmpeg gives it as the title of a FLAC's own cue point.
_SURROGATE_ESCAPE = re.compile("[\udc80-\udcff]")
_LEADING_NUMBER = re.compile(r"\D{0,3}([0-9]{1,6})")  # As in "3/12", "A2" and MP4's "(3, 12)".

_Fields = dict[str, list[str]]


def read_tags(source: AudioSource, container: InputContainer) -> tuple[Track, str, list[Track]]:
    """Return the file-level metadata of `source`, its embedded cue sheet or "", and its chapters.

    Each field comes from the first tag that has it. Multiple artists are joined by semicolons.
    """
    with open_file(source) as file:
        mutagen_tags = list(_read_mutagen_tags(file))
    tags = [*(fields for fields, _ in mutagen_tags), _read_ffmpeg_tags(container)]
    chapters = next((chapters for _, chapters in mutagen_tags if chapters), None) or list(
        _read_ffmpeg_chapters(container)
    )
    album_artists = _get_values(tags, _ALBUM_ARTIST)
    artists = _get_values(tags, _ARTIST) or album_artists
    other_artists = [
        *album_artists,
        *(other for name in _OTHER_ARTISTS for other in _get_values(tags, (name,))),
    ]
    number = _LEADING_NUMBER.match(_get_first_value(tags, _NUMBER))
    track = Track(
        title=_get_first_value(tags, _TITLE),
        artist="; ".join(artists),
        album=_get_first_value(tags, _ALBUM),
        number=int(number[1]) if number else 0,
        other_artists="; ".join(name for name in dict.fromkeys(other_artists) if name not in artists),
        lyrics="\n".join(_get_values(tags, _LYRICS)),
    )
    return track, "\n".join(_get_values(tags, _CUE_SHEET)), chapters


def _decode_ffmpeg_text(text: str) -> str:
    """Decode `text` again if it has surrogate escapes, which is how PyAV returns non-UTF-8 bytes."""
    return decode_text(text.encode(errors="surrogateescape")) if _SURROGATE_ESCAPE.search(text) else text


def _get_values(tags: Iterable[_Fields], names: tuple[str, ...]) -> list[str]:
    """Return the distinct non-blank values of the first field in `tags` that has one of `names`."""
    for values in (fields[name] for fields in tags for name in names if name in fields):
        # Where mutagen replaced bytes that are not UTF-8, FFmpeg still has them.
        if texts := [text.strip() for text in values if text.strip() and "\ufffd" not in text]:
            return list(dict.fromkeys(texts))
    return []


def _get_first_value(tags: Iterable[_Fields], names: tuple[str, ...]) -> str:
    return next(iter(_get_values(tags, names)), "")


def _filter_known_fields(items: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Yield the `items` with a known field name, in lower case and without its language suffix."""
    normalized_items = ((_LANGUAGE.sub("", name.lower()), value) for name, value in items)
    return ((name, value) for name, value in normalized_items if name in _KNOWN_FIELDS)


def _read_mutagen_tags(file: BinaryIO) -> Iterator[tuple[_Fields, list[Track]]]:
    """Yield the fields and chapters of each tag of `file`, in order of precedence.

    The order is the format's native tag, ID3v2, APEv2, and ID3v1, which truncates text to 30 bytes.
    """
    id3_tags, audio_range = split_id3(file)
    readers: list[tuple[Callable[[io.BufferedReader], Any], range]] = [
        (_read_native_tag, audio_range),
        *((partial(ID3, load_v1=False), span) for span in id3_tags),
        (APEv2, audio_range),
        (ID3, audio_range),
    ]
    for read_tag, span in readers:
        with suppress(Exception):  # A missing or corrupt tag must not fail the import.
            tag = read_tag(io.BufferedReader(FileSlice(file, span)))
            yield (
                _extract_fields(tag),
                list(map(_convert_id3_chapter, tag.getall("CHAP") if isinstance(tag, ID3) else ())),
            )


def _extract_fields(tag: Any) -> _Fields:
    return {name: _extract_strings(value) for name, value in _filter_known_fields(tag.items())}


def _convert_id3_chapter(frame: Any) -> Track:
    """Convert an ID3 CHAP `frame`. Leading ID3 tags are not passed to FFmpeg, so it cannot list these."""
    return _build_chapter(_extract_fields(frame.sub_frames), frame.start_time / 1000)


def _read_ffmpeg_chapters(container: InputContainer) -> Iterator[Track]:
    for chapter in container.chapters():
        fields = {
            name: [_decode_ffmpeg_text(text)]
            for name, text in _filter_known_fields(chapter["metadata"].items())
        }
        yield _build_chapter(fields, float(chapter["start"] * (chapter["time_base"] or 0)))


def _build_chapter(fields: _Fields, start_s: float) -> Track:
    title, artist = _get_first_value([fields], _TITLE), "; ".join(_get_values([fields], _ARTIST))
    return Track("" if _ISRC.fullmatch(title) else title, artist, start_s=start_s)


def _read_native_tag(file: io.BufferedReader) -> Any:
    return mutagen.File(file, options=_FORMATS).tags


def _extract_strings(value: Any) -> list[str]:
    """Return the strings of a mutagen tag `value`."""
    texts = [value.text] if isinstance(value, USLT) else list(map(str, value))
    if getattr(value, "encoding", None) == Encoding.LATIN1:  # Taggers write their system's encoding here.
        return [text if text.isascii() else decode_text(text.encode("latin_1")) for text in texts]
    return texts


def _read_ffmpeg_tags(container: InputContainer) -> _Fields:
    """Return the fields of `container`, for formats that mutagen does not read.

    These include Matroska, CAF, QuickTime, and the INFO list of WAV and AVI.
    """
    # Ogg stores the song's tags on the stream. Elsewhere a stream's title is a label such as "Stereo".
    stream_items = [
        (name, text)
        for name, text in select_audio_stream(container).metadata.items()
        if name.lower() != "title" or container.format.name == "ogg"
    ]
    return {
        name: [_decode_ffmpeg_text(text)]
        for name, text in _filter_known_fields([*stream_items, *container.metadata.items()])
    }
