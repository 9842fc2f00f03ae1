"""Classifying directory entries as music, other files or system directories, by name and first bytes."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from humdex.audio.source import open_file
from humdex.core.errors import InputError
from humdex.core.paths import CATALOGUE_FILE

# Ring tones may have any suffix, so a file that is in neither set is classified by its first bytes.
_NON_MUSIC_SUFFIXES = frozenset(
    """.jpg .jpeg .jfif .png .gif .bmp .webp .avif .tif .tiff .heic .svg .ico .psd .thm
    .m3u .m3u8 .pls .xspf .wpl .asx .fpl .nsp .cue .toc .cdt .ccd .log .nfo .sfv .md5 .sha1 .sha256 .ffp .par2
    .accurip .lrc .srt .vtt .cdg .asd .pkf .sfk .reapeaks .pdf .doc .docx .odt .rtf .epub .md .htm .html
    .json .yaml .yml .xls .xlsx .ods .ini .db .blb .sqlite .plist .itl .itc .url .lnk .torrent .zip
    .rar .7z .gz .tar .exe .dll .py .sh .bat .sf2 .abh .fmt .ps
    .part .crdownload .opdownload .aria2 .!qb .tmp .bak""".split()  # noqa: SIM905
)
_MUSIC_SUFFIXES = frozenset(
    """.mp3 .flac .m4a .m4b .mp4 .aac .ogg .oga .opus .wav .aif .aiff .wma .ape .wv .mka .webm
    .mid .midi .kar .rmi .rtttl .rtx .imy .abc .krn .musicxml .mxl""".split()  # noqa: SIM905
)
_SCORE_FORMATS = {
    ".mscz": "MuseScore",
    ".mscx": "MuseScore",
    ".sib": "Sibelius",
    ".mus": "Finale",
    ".musx": "Finale",
    ".ly": "LilyPond",
}
# AppleDouble files, Android's deleted and incomplete files, and the lock files of editors.
_SYSTEM_FILE_PREFIXES = ("._", ".trashed-", ".pending-", ".#", ".~")
_NON_MUSIC_STEMS = frozenset({"readme", "license", "licence", "copying"})
_TABLE_SUFFIXES = (".csv", ".tsv")
# The trash, snapshots and thumbnails of macOS, Windows, Linux, Synology, QNAP, NetApp and Buffalo.
# They are matched case-sensitively, since "Recycler" is an album.
_SYSTEM_DIRECTORIES = frozenset(
    {"__MACOSX", "Network Trash Folder", "Temporary Items", "lost+found"}
    | {"$RECYCLE.BIN", "$Recycle.Bin", "RECYCLER", "RECYCLED", "System Volume Information"}
    | {"#recycle", "#snapshot", "@eaDir", "@tmp", "@sharebin", "@sharesnap"}
    | {"@Recycle", "@Recently-Snapshot", "@Transcode", "@__thumb", "~snapshot", "trashbox"}
)
# A leading ellipsis or number starts a title, as in ".38 Special", unless the name has the suffix of
# an rsync partial copy or an iCloud placeholder.
_HIDDEN_NAME = re.compile(r"\.(?![.\s\d])|\..*\.\w{3,4}\.\w{6}$")
_AUTOSAVE_NAME = re.compile(r"#.*#|.*~")


def is_hidden_or_system_directory(name: str) -> bool:
    return name in _SYSTEM_DIRECTORIES or bool(_HIDDEN_NAME.match(name))


def is_non_music_name(name: str) -> bool:
    """Return whether the file name `name` alone shows that the file is not importable music."""
    stem, suffix = _split_name(name)
    return (
        bool(_HIDDEN_NAME.match(name) or _AUTOSAVE_NAME.fullmatch(name))
        or name.startswith(CATALOGUE_FILE)
        or suffix in _NON_MUSIC_SUFFIXES
        or suffix in _SCORE_FORMATS
        or (stem in _NON_MUSIC_STEMS and suffix in ("", ".txt"))
    )


def is_text_file(directory: Path, name: str) -> bool:
    """Return whether `name` is a table, lyrics or other text. A file with an unknown suffix is read."""
    if (suffix := _split_name(name)[1]) in _MUSIC_SUFFIXES or suffix in _TABLE_SUFFIXES:
        return suffix in _TABLE_SUFFIXES
    from humdex.notation.reader import is_plain_text

    return is_plain_text(directory / name)


def select_music_files(directory: Path, names: Iterable[str]) -> list[str]:
    """Return the `names` in `directory` that are music, in order.

    A pitch track is music unless it has the stem of another music file, whose song it would duplicate.
    """
    candidate_names = [name for name in names if not is_non_music_name(name)]
    music_names = {name for name in candidate_names if not is_text_file(directory, name)}
    music_stems = {_split_name(name)[0] for name in music_names}
    return [
        name
        for name in candidate_names
        if name in music_names
        or (_split_name(name)[0] not in music_stems and _is_pitch_track_file(directory / name))
    ]


def find_ignored_music(directory: Path, names: Iterable[str], music_names: Iterable[str]) -> dict[Path, str]:
    """Return the reason for each of the skipped `names` in `directory` that resembles music.

    A file with the stem of one of `music_names` is a sidecar of that file, and is not reported.
    """
    reasons = {name: reason for name in names if (reason := _get_skip_reason(directory, name))}
    music_stems = {_split_name(name)[0] for name in music_names} if reasons else set()
    return {
        directory / name: reasons[name] for name in sorted(reasons) if _split_name(name)[0] not in music_stems
    }


def _get_skip_reason(directory: Path, name: str) -> str:
    """Return why the file `name` is not imported if it resembles music, and otherwise an empty string."""
    suffix = _split_name(name)[1]
    if _HIDDEN_NAME.match(name):
        is_music = suffix in _MUSIC_SUFFIXES and not name.startswith(_SYSTEM_FILE_PREFIXES)
        return "The file is hidden. Rename it, or give its path to `humdex add`." if is_music else ""
    if suffix in _SCORE_FORMATS:
        return f"{_SCORE_FORMATS[suffix]} files are not supported. Export the score as MusicXML or MIDI."
    if suffix in _TABLE_SUFFIXES and not os.access(directory / name, os.R_OK):
        return "The table may be a pitch track, but cannot be read."
    return ""


def _split_name(name: str) -> tuple[str, str]:
    """Return the case-folded stem and suffix of `name`."""
    return os.path.splitext(name.casefold())  # noqa: PTH122  Several times as fast as Path.


def _is_pitch_track_file(path: Path) -> bool:
    from humdex.ingest.pitch_tracks import is_pitch_track

    with suppress(InputError, OSError), open_file(path) as file:
        return is_pitch_track(file)
    return False
