"""Tags at the end of a file are excluded from its content hash."""

import struct
from functools import cache

import pytest
from support.audio_files import build_id3v2_tag, encode_audio
from support.recordings import count_statuses, synthesize_recording

from humdex.ingest.probe import probe_file

ID3V1 = b"TAG" + b"Lantern".ljust(125, b"\0")
LYRICS3V1 = b"LYRICSBEGINla la laLYRICSEND" + ID3V1
LYRICS3V2 = b"LYRICSBEGINLYR00008la la la000027LYRICS200" + ID3V1
CODECS = {"mp3": "libmp3lame", "flac": "flac", "ac3": "ac3"}


def build_apev2(title):
    item = struct.pack("<II", len(title), 0) + b"Title\0" + title
    header, footer = (
        b"APETAGEX" + struct.pack("<4I8x", 2000, len(item) + 32, 1, flags)
        for flags in (0xA0000000, 0x80000000)
    )
    return header + item + footer


@cache
def encode_song(suffix):
    return encode_audio(synthesize_recording(1, 4), 32000, suffix, CODECS[suffix])


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize(
    "tags",
    [ID3V1, LYRICS3V1, LYRICS3V2, build_apev2(b"Lantern"), build_apev2(b"Lantern") + LYRICS3V2],
    ids=["ID3v1", "Lyrics3v1", "Lyrics3v2", "APEv2", "all"],
)
def test_appended_tags_do_not_change_the_content_hash(music_directory, suffix, tags):
    data = encode_song(suffix)
    plain, tagged = (
        probe_file(music_directory.write_file("plain", data), None),
        probe_file(music_directory.write_file("tagged", data + tags), None),
    )
    assert tagged.stream_sha256 == plain.stream_sha256


def test_appending_a_tag_is_a_retag_and_extracts_nothing(library, music_directory, extracted_names):
    music_directory.write_file("song.flac", data := encode_song("flac"))
    library.sync(music_directory.path)
    music_directory.write_file("song.flac", data + ID3V1)
    assert (count_statuses(library.sync()), extracted_names) == ({"retagged": 1}, ["song.flac"])


@pytest.fixture
def song_with_untrimmed_hash(library, music_directory, monkeypatch):
    """The id of a song that is stored as catalogue format 4 stored it, with its ID3v1 tag in the hash."""
    music_directory.write_file("song.flac", encode_song("flac") + ID3V1)
    with monkeypatch.context() as patch:
        patch.setattr("humdex.audio.tracks.find_trailing_tags", lambda file: None)
        return library.sync(music_directory.path).changes[0].id


def test_an_untrimmed_hash_is_recognised(library, music_directory, song_with_untrimmed_hash, extracted_names):
    (music_directory.path / "song.flac").rename(music_directory.path / "moved.flac")
    (change,) = library.sync(prune=True).changes
    assert (change.status, change.id, extracted_names) == ("moved", song_with_untrimmed_hash, [])


def test_a_song_with_an_untrimmed_hash_survives_a_retag(library, music_directory, song_with_untrimmed_hash):
    music_directory.write_file("song.flac", encode_song("flac") + ID3V1.replace(b"Lantern", b"Harbour"))
    library.sync(prune=True)
    assert [(song.id, song.title) for song in library.songs()] == [(song_with_untrimmed_hash, "Harbour")]
    assert len(library.song(song_with_untrimmed_hash).references) == 1


def test_extract_accepts_an_untrimmed_hash(library, music_directory, song_with_untrimmed_hash):
    music_directory.write_file("song.flac", build_id3v2_tag(TIT2=b"\3Harbour") + encode_song("flac") + ID3V1)
    assert [result.status for result in library.extract_again()] == ["extracted"]


def test_the_id3_chunk_of_a_dsdiff_file_is_read(music_directory):
    def build_chunk(name, data):
        return name + len(data).to_bytes(8) + data + bytes(len(data) % 2)

    properties = [(b"FS  ", (2822400).to_bytes(4)), (b"CHNL", b"\0\1C   "), (b"CMPR", b"DSD \3raw")]
    chunks = [
        (b"FVER", b"\1\5\0\0"),
        (b"PROP", b"SND " + b"".join(build_chunk(*chunk) for chunk in properties)),
        (b"DSD ", b"\x69" * 40_000),
        (b"ID3 ", build_id3v2_tag(3, TIT2=b"\0Lantern", TPE1=b"\0The Larks")),
    ]
    data = build_chunk(b"FRM8", b"DSD " + b"".join(build_chunk(*chunk) for chunk in chunks))
    (track,) = probe_file(music_directory.write_file("song.dff", data), None).tracks
    assert (track.title, track.artist) == ("Lantern", "The Larks")
