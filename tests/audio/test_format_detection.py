import io
import struct
import uuid
import zipfile

import numpy as np
import pytest
from PIL import Image
from support.audio_files import build_id3v2_tag, encode_audio, synthesize_sine

from humdex.audio.decode import read_mono
from humdex.core.errors import InputError
from humdex.ingest.tunes import read_tunes

MP3 = encode_audio(synthesize_sine(), 16000, "mp3", "libmp3lame")
MUSICXML = '<?xml version="1.0"?>\n<score-partwise version="4.0"><part id="P1"/></score-partwise>'
CUE = 'TITLE "Live: a=1, b"\r\nFILE "a.flac" WAVE\r\n  TRACK 01 AUDIO\r\n    INDEX 01 00:00:00\r\n'


def build_zip(name, content, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def build_image(image_format):
    file = io.BytesIO()
    Image.new("RGB", (16, 16)).save(file, image_format)
    return file.getvalue()


def build_drm_mp4(sample_entry):
    return encode_audio(synthesize_sine(), 16000, "ipod", "aac").replace(b"mp4a", sample_entry)


def build_drm_wma():
    """Return a WMA file whose header starts with a Content Encryption Object of four empty fields."""
    data = encode_audio(synthesize_sine(), 16000, "asf", "wmav2", bit_rate=32000)
    encryption_object = uuid.UUID("2211B3FB-BD23-11D2-B4B7-00A0C955FC6E").bytes_le + struct.pack("<Q16x", 40)
    size_bytes, object_count = struct.unpack_from("<QI", data, 16)
    return (
        data[:16]
        + struct.pack("<QI", size_bytes + len(encryption_object), object_count + 1)
        + data[28:30]
        + encryption_object
        + data[30:]
    )


SCORES = [
    ("MusicXML", MUSICXML),
    ("MusicXML", MUSICXML.encode("utf-16")),
    ("MusicXML", build_zip("score.musicxml", MUSICXML)),
    ("MusicXML", build_zip("META-INF/container.xml", '<rootfile full-path="a.xml"/>')),
    ("ABC", "% Reels\n\nX:1\nT:The Gate\nM:4/4\nL:1/8\nK:D\n|:d2 fa g2 ec:|\n"),
    ("Humdrum", "**kern\n4c\n*-\n"),
]
UNSUPPORTED_FILES = [
    ("MuseScore", build_zip("a.mscx", "<museScore/>")),
    ("LilyPond", '\\version "2.24.0"\n{ c d e }\n'),
    ("Guitar Pro", b"\x18FICHIER GUITAR PRO v5.00" + bytes(99)),
    ("tracker module", b"Extended Module: Mine" + bytes(300)),
    ("cue sheet", CUE),
    ("cue sheet", CUE.encode("utf-8-sig")),
    ("playlist", "#EXTM3U\n#EXTINF:1,A\na.mp3\n"),
    ("playlist", "Music\\a.mp3\r\nMusic\\b.mp3\r\n"),
    ("playlist", "[playlist]\nNumberOfEntries=0\n"),
    ("playlist", '<?xml version="1.0"?><playlist version="1"><trackList/></playlist>'),
    ("lyrics", "[ar:Me]\n[00:01.00]La la\n[00:02.50]La\n"),
    ("web page", "<!DOCTYPE html><title>Not found</title>"),
    ("Git LFS", "version git-lfs/spec/v1\noid sha256:00\nsize 4\n"),
    ("this is text", "Dear diary"),
    *(("an image", build_image(image_format)) for image_format in ("JPEG", "PNG", "GIF", "WEBP")),
    ("PDF", build_image("PDF")),
    ("archive", build_zip("a.mp3", MP3, zipfile.ZIP_STORED)),
    ("rip the CD", b"RIFF$\0\0\0CDDAfmt \x18" + bytes(27)),
    ("only zeros", bytes(20000)),
    *(("DRM", build_drm_mp4(entry)) for entry in (b"drms", b"aavd", b"enca")),
    ("DRM", build_drm_wma()),
]


@pytest.mark.parametrize(
    ("cause", "content"), UNSUPPORTED_FILES, ids=[cause for cause, _ in UNSUPPORTED_FILES]
)
def test_error_names_the_unsupported_format(tmp_path, cause, content):
    (tmp_path / "song.mp3").write_bytes(content if isinstance(content, bytes) else content.encode())
    (error,) = read_tunes(tmp_path / "song.mp3", None)
    assert cause in str(error)
    assert "damaged" not in str(error)


@pytest.mark.parametrize(("name", "content"), SCORES, ids=[name for name, _ in SCORES])
def test_score_is_rejected_as_audio(name, content):
    with pytest.raises(InputError, match=f"{name} .*, not a recording"):
        read_mono(content if isinstance(content, bytes) else content.encode(), 8000, max_s=60)


def test_midi_file_is_rejected_as_audio():
    with pytest.raises(InputError, match="a MIDI file, not a recording"):
        read_mono(b"MThd\0\0\0\6\0\0\0\1\0\x60MTrk\0\0\0\4\0\xff\x2f\0", 8000, max_s=60)


def test_corrupt_audio_is_reported_as_damaged():
    with pytest.raises(InputError, match="damaged"):
        read_mono(encode_audio(synthesize_sine(), 16000, "ipod", "aac")[:999], 8000, max_s=60)


def test_tag_text_does_not_affect_format_detection():
    tag = build_id3v2_tag(USLT=f"\3eng\0\n[00:01.00]La\n{CUE}{MUSICXML}".encode())
    assert np.array_equal(read_mono(tag + MP3, 8000, max_s=60), read_mono(MP3, 8000, max_s=60))


@pytest.mark.parametrize(
    ("container", "codec", "rate_hz"), [("mmf", "adpcm_yamaha", 8000), ("swf", "libmp3lame", 22050)]
)
def test_audio_in_smaf_and_flash_is_decoded(container, codec, rate_hz):
    content = encode_audio(synthesize_sine(440, 2, rate_hz), rate_hz, container=container, codec=codec)
    assert len(read_mono(content, 8000, max_s=60)) == pytest.approx(16000, rel=0.1)


def test_numeric_table_is_rejected_as_text():
    rows = "".join(f"{frame * 0.016:07.3f},{220 + frame % 40:06.1f},-20.0\n" for frame in range(400))
    with pytest.raises(InputError, match="this is text"):
        read_mono(f"When,What,How Lo Db\n{rows}".ljust(9000).encode(), 8000, max_s=60)
