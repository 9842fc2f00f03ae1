"""Identify files that are not decodable audio, for error messages."""

import re
from contextlib import suppress
from itertools import chain
from typing import BinaryIO
from uuid import UUID

import filetype
from mutagen.mp4 import MP4

from humdex.audio.byte_ranges import read_bytes_at
from humdex.text.encoding import decode_ascii_head

_HEAD_BYTES = 8192
_DRM_MESSAGE = "the audio is copy-protected (DRM), so only the vendor's player can decode it"
_TEXT_MESSAGE = "this is text, not a known audio format (playlists and links are not followed)"
_SCORE_MESSAGE = "this is {}, which humdex does not read: export it as MusicXML or MIDI"
_CONVERT_MESSAGE = "this is {}, which humdex does not read: convert it to WAV or FLAC"
_PLAYLIST_MESSAGE = "this is {}, whose entries are not followed: use the audio files that it names"
_NOT_AUDIO_MESSAGE = "this is {}, not a recording"

_BINARY_CAUSES = {
    rb"PK.*\.mscx": _SCORE_MESSAGE.format("a MuseScore score"),
    rb"PK(?!.*epub).*(\.musicxml|META-INF/container\.xml)": _NOT_AUDIO_MESSAGE.format(
        "a compressed MusicXML score"
    ),
    rb".FICHIER GUITAR|BCF[SZ]|PK.*\.gpif": _SCORE_MESSAGE.format("a Guitar Pro score"),
    rb"\x0fSIBELIUS": _SCORE_MESSAGE.format("a Sibelius score"),
    rb"ENIGMA ": _SCORE_MESSAGE.format("a Finale score"),
    rb"MMMD|XMF_|melo\0|cmid\0": _SCORE_MESSAGE.format("a SMAF, XMF, MFi or CMX ring tone"),
    rb"MThd|RIFF....RMID": _NOT_AUDIO_MESSAGE.format("a MIDI file"),
    rb"Extended Module:|IMPM|.{44}SCRM|.{1080}(M\.K\.|[468]CHN)": _CONVERT_MESSAGE.format("a tracker module"),
    rb"RIFF....(sfbk|DLS )": _NOT_AUDIO_MESSAGE.format("a bank of instrument sounds"),
    rb"RIFF....CDDA": "this is a shortcut to a CD's track, which holds no sound: rip the CD first",
    rb"L\0\0\0\x01\x14\x02\0|book\0\0\0\0mark": "this is a shortcut, which is not followed: use its target",
    rb"\0\x05\x16\x07": _NOT_AUDIO_MESSAGE.format("a macOS metadata file (AppleDouble)"),
    rb"CTENFDAM": _DRM_MESSAGE,
}
_TEXT_CAUSES = {
    r"<score-(part|time)wise": _NOT_AUDIO_MESSAGE.format("a MusicXML score"),
    r"<museScore": _SCORE_MESSAGE.format("a MuseScore score"),
    r"<mei\b": _SCORE_MESSAGE.format("an MEI score"),
    r"^%abc|^X: *\d+\s*^[A-Z%]": _NOT_AUDIO_MESSAGE.format("an ABC tunebook"),
    r"^\\(version|relative|score)\b": _SCORE_MESSAGE.format("a LilyPond score"),
    r"^\*\*kern": _NOT_AUDIO_MESSAGE.format("a Humdrum score"),
    r"^[ \t]*TRACK +\d+ +(AUDIO|MODE)": _PLAYLIST_MESSAGE.format("a cue sheet"),
    r"^#EXTM3U|^\[playlist\]|^ffconcat|<(playlist|asx|smil|MPD)\b": _PLAYLIST_MESSAGE.format("a playlist"),
    r"<(!doctype html|html)\b": _NOT_AUDIO_MESSAGE.format("a web page"),
    r"<svg\b": _NOT_AUDIO_MESSAGE.format("an image (SVG)"),
    r"^version \S*git-lfs": "this is a Git LFS pointer: run `git lfs pull` to get the file",
    r"^\[\d+:\d\d[.:\]]|\d --> \d": _NOT_AUDIO_MESSAGE.format("a file of lyrics or subtitles"),
    r"\.(mp3|m4a|flac|ogg|opus|wav|wma|aac|aiff?|mid)\r?$|\A\w+://": _PLAYLIST_MESSAGE.format("a playlist"),
}
_ARCHIVE_EXTENSIONS = ("zip", "rar", "7z", "tar", "gz", "bz2", "xz", "zst")
# The sample entries of FairPlay, Audible and Common Encryption.
_PROTECTED_MP4_CODECS = ("drms", "aavd", "enca")
_ASF_HEADER = UUID("75B22630-668E-11CF-A6D9-00AA0062CE6C").bytes_le
# The Content Encryption Object, and the extended one.
_ASF_ENCRYPTION = (
    UUID("2211B3FB-BD23-11D2-B4B7-00A0C955FC6E").bytes_le,
    UUID("298AE614-2622-4C17-B935-DAE07EE9289C").bytes_le,
)
_MAX_ASF_HEADER_BYTES = 2**24


def diagnose_non_audio(file: BinaryIO) -> str:
    """Return an error message if `file` has a known unsupported format, and otherwise ""."""
    head = read_bytes_at(file, 0, _HEAD_BYTES)
    text = decode_ascii_head(head)
    causes = chain(
        (cause for pattern, cause in _BINARY_CAUSES.items() if re.match(pattern, head, re.DOTALL)),
        (cause for pattern, cause in _TEXT_CAUSES.items() if re.search(pattern, text, re.I | re.MULTILINE)),
    )
    if cause := next(causes, ""):
        return cause
    if _has_drm(file, head):
        return _DRM_MESSAGE
    file_type = filetype.guess(head)
    if not file_type or file_type.mime.startswith(("audio/", "video/")):
        # FFmpeg misdetects a table of numbers as raw AMR.
        return _TEXT_MESSAGE if not file_type and text.count("\n") > 1 and b"\0" not in head else ""
    name = file_type.extension.upper()
    if file_type.extension in _ARCHIVE_EXTENSIONS:
        return f"this is an archive ({name}): unpack it first"
    return _NOT_AUDIO_MESSAGE.format(
        f"an image ({name})" if file_type.mime.startswith("image/") else f"a file of type {name}"
    )


def diagnose_open_failure(file: BinaryIO) -> str:
    """Return the error message for a `file` that FFmpeg failed to open."""
    if cause := diagnose_non_audio(file):
        return cause
    head = read_bytes_at(file, 0, _HEAD_BYTES)
    if not any(head):
        return "the file starts with only zeros: a download or a copy may not have finished"
    if decode_ascii_head(head):
        return _TEXT_MESSAGE
    return "not a known audio format, or too damaged to open"


def _has_drm(file: BinaryIO, head: bytes) -> bool:
    """Return whether `file`, which starts with `head`, has DRM.

    FFmpeg would decode it to silence or noise.
    """
    if head.startswith(_ASF_HEADER):
        size = read_bytes_at(file, len(_ASF_HEADER), 8)
        header = read_bytes_at(file, 0, min(int.from_bytes(size, "little"), _MAX_ASF_HEADER_BYTES))
        return any(guid in header for guid in _ASF_ENCRYPTION)
    if head.startswith(b"ftyp", 4):
        file.seek(0)
        with suppress(Exception):  # FFmpeg decides whether a corrupt file is usable.
            return MP4(file).info.codec in _PROTECTED_MP4_CODECS
    return False
