import io
import struct
from functools import cache

import av
import mutagen
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audio_files import build_id3v2_tag, encode_audio, synthesize_sine

from humdex.ingest.probe import probe_file
from humdex.ingest.tunes import read_tunes

TUNE = np.concatenate([synthesize_sine(frequency_hz, 0.3) for frequency_hz in (262, 330, 392, 294, 349)])
MP3 = encode_audio(TUNE, 16000, "mp3", "libmp3lame", options={"id3v2_version": "0", "write_xing": "0"})
NAMES = ("L’été à Köln", "Zoë")  # noqa: RUF001  The apostrophe is in Windows-1252 but not in Latin-1.
TITLE, ARTIST = NAMES


@cache
def encode_tune(container, codec):
    return encode_audio(TUNE, 16000, container, codec, bit_rate=32000)


def build_id3v1(title, artist, encoding="cp1252"):
    return struct.pack("3s30s30s64xB", b"TAG", title.encode(encoding), artist.encode(encoding), 255)


def build_apev2(**items):
    body = b"".join(
        struct.pack("<I4x", len(text.encode())) + f"{name}\0{text}".encode() for name, text in items.items()
    )
    return body + struct.pack("<8s3I12x", b"APETAGEX", 2000, len(body) + 32, len(items))


def build_utf8_id3(title, artist, **extra_frames):
    return build_id3v2_tag(TIT2=f"\3{title}".encode(), TPE1=f"\3{artist}".encode(), **extra_frames)


def encode_with_cp1252_tags(container, codec):
    """Return a file with Windows-1252 tags, made by overwriting placeholders of the same length."""
    data = encode_audio(
        TUNE, 16000, container, codec, tags={"title": "T" * len(TITLE), "artist": "Q" * len(ARTIST)}
    )
    return data.replace(b"T" * len(TITLE), TITLE.encode("cp1252"), 1).replace(
        b"QQQ", ARTIST.encode("cp1252"), 1
    )


def update_tags(data, fields):
    file = io.BytesIO(data)
    tagged = mutagen.File(file)
    tagged.update(fields)
    file.seek(0)
    tagged.save(file)
    return file.getvalue()


@pytest.fixture
def read_title_and_artist(tmp_path):
    def read_tags(data):
        (tmp_path / "song").write_bytes(data)
        (track,) = probe_file(tmp_path / "song", None).tracks
        return track.title, track.artist

    return read_tags


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("mp3", "libmp3lame"),
        ("ogg", "libopus"),
        ("flac", "flac"),
        ("ipod", "aac"),
        ("mov", "aac"),
        ("asf", "wmav2"),
        ("webm", "libopus"),
        ("wav", "pcm_s16le"),
        ("caf", "pcm_s16le"),
        ("wv", "wavpack"),
    ],
)
def test_native_tags_are_read(read_title_and_artist, container, codec):
    data = encode_audio(
        TUNE, 16000, container, codec, tags={"title": " Été 歌", "artist": "Bø"}, bit_rate=32000
    )
    assert read_title_and_artist(data) == ("Été 歌", "Bø")


EQUIVALENT_TAGS = {
    "ID3v1": lambda: MP3 + build_id3v1(*NAMES),
    "ID3v1 in UTF-8": lambda: MP3 + build_id3v1(*NAMES, "utf-8"),
    "ID3v1 on AAC": lambda: encode_tune("adts", "aac") + build_id3v1(*NAMES),
    "ID3v1 behind a bare ID3v2": lambda: build_id3v2_tag(TSSE=b"\0Ripper") + MP3 + build_id3v1(*NAMES),
    "ID3v1 behind blank frames": lambda: build_utf8_id3("", " ") + MP3 + build_id3v1(*NAMES),
    "ID3v2 over ID3v1": lambda: build_utf8_id3(*NAMES) + MP3 + build_id3v1("Old", "Old"),
    "half in each": lambda: build_id3v2_tag(TIT2=f"\3{TITLE}".encode()) + MP3 + build_id3v1("Old", ARTIST),
    "ID3v2 in Windows-1252": lambda: (
        build_id3v2_tag(3, TIT2=f"\0{TITLE}".encode("cp1252"), TPE1=b"\0Zo\xeb") + MP3
    ),
    "unsynchronised": lambda: (
        build_id3v2_tag(3, 0x80, TIT2=b"\1" + TITLE.encode("utf-16"), TPE1=b"\0Zo\xeb") + MP3
    ),
    "a second ID3v2": lambda: build_id3v2_tag(TSSE=b"\0Ripper") + build_utf8_id3(*NAMES) + MP3,
    "album artist": lambda: build_id3v2_tag(TIT2=f"\3{TITLE}".encode(), TPE2=f"\3{ARTIST}".encode()) + MP3,
    "APEv2": lambda: MP3 + build_apev2(Title=TITLE, ARTIST=ARTIST),
    "APEv2 over ID3v1": lambda: MP3 + build_apev2(Title=TITLE, Artist=ARTIST) + build_id3v1("Old", "Old"),
    "APEv2 of only gain": lambda: MP3 + build_apev2(MP3GAIN_MINMAX="1,2") + build_id3v1(*NAMES),
    "ID3v2 before WAV": lambda: build_utf8_id3(*NAMES) + encode_tune("wav", "pcm_s16le"),
    "a large cover": lambda: (
        build_utf8_id3(*NAMES, APIC=b"\0\0\3\0" + b"x" * 2**21) + encode_tune("flac", "flac")
    ),
    "WAV in Windows-1252": lambda: encode_with_cp1252_tags("wav", "pcm_s16le"),
    "FLAC in Windows-1252": lambda: encode_with_cp1252_tags("flac", "flac"),
}


@pytest.mark.parametrize("case", EQUIVALENT_TAGS)
def test_equivalent_tags_give_the_same_title_and_artist(read_title_and_artist, case):
    assert read_title_and_artist(EQUIVALENT_TAGS[case]()) == NAMES


TWO_ARTISTS = {
    "ID3v2": lambda: build_utf8_id3("Duet", "Ann\0Bo") + MP3,
    "APEv2": lambda: MP3 + build_apev2(Title="Duet", Artist="Ann\0Bo"),
    "Vorbis": lambda: update_tags(encode_tune("ogg", "libopus"), {"title": "Duet", "artist": ["Ann", "Bo"]}),
    "MP4": lambda: update_tags(encode_tune("ipod", "aac"), {"©nam": "Duet", "©ART": ["Ann", "Bo"]}),
    "ASF": lambda: update_tags(encode_tune("asf", "wmav2"), {"Title": "Duet", "Author": ["Ann", "Bo"]}),
}


@pytest.mark.parametrize("tag", TWO_ARTISTS)
def test_multiple_artists_are_joined(read_title_and_artist, tag):
    assert read_title_and_artist(TWO_ARTISTS[tag]()) == ("Duet", "Ann; Bo")


def test_text_in_another_code_page_keeps_its_length(read_title_and_artist):
    title, _ = read_title_and_artist(MP3 + build_id3v1("Утро", "", "cp1251"))
    assert len(title) == 4
    assert title.isalpha()


def test_stream_label_is_not_used_as_the_title(read_title_and_artist):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as output:
        stream = output.add_stream("flac", rate=16000, layout="mono")
        stream.metadata["title"] = "Stereo"
        frame = av.AudioFrame.from_ndarray(TUNE[None], "flt", "mono")
        frame.sample_rate, frame.pts = 16000, 0
        output.mux(stream.encode(frame) + stream.encode(None))
    assert read_title_and_artist(file.getvalue()) == ("", "")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.dictionaries(st.integers(10, 44), st.integers(0, 255), max_size=6))
def test_corrupt_tag_does_not_prevent_extraction(tmp_path_factory, changes):
    leading_tag, trailing_tag = bytearray(build_utf8_id3(*NAMES)), bytearray(build_apev2(Title=TITLE))
    for position, value in changes.items():
        leading_tag[position] = trailing_tag[-position] = value
    file = tmp_path_factory.mktemp("song") / "song"
    file.write_bytes(leading_tag + MP3 + trailing_tag)
    (tune,) = read_tunes(file, "hum", tracks=probe_file(file, "hum").tracks)
    assert tune.lines[0].melody.duration_s == pytest.approx(1.5, abs=0.2)
