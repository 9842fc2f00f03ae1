"""End-to-end search with compressed audio, which the demo's ringtones and WAV hum do not cover."""

import pytest
from support.audio_files import encode_audio

from humdex import Library
from humdex.audio.synthesis import synthesize_hum
from humdex.demo import TUNES_PATH
from humdex.ingest.tunes import read_tunes

TUNES = read_tunes(TUNES_PATH, None)[:3]
SONG_FORMATS = [("mp3", "libmp3lame"), ("ipod", "aac"), ("ogg", "libopus")]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    music_directory = tmp_path_factory.mktemp("music")
    for index, (tune, song_format) in enumerate(zip(TUNES, SONG_FORMATS, strict=True)):
        samples = synthesize_hum(tune.lines[0].melody, seconds=9, transpose=-12)
        (music_directory / str(index)).write_bytes(
            encode_audio(samples, 16000, *song_format, tags={"title": tune.title})
        )
    with Library(tmp_path_factory.mktemp("library")) as library:
        library.add(music_directory)
        yield library


def test_each_compressed_song_is_added(library):
    assert len(library.songs()) == len(TUNES)


@pytest.mark.parametrize(
    ("tune", "container", "codec"),
    [(TUNES[0], "webm", "libopus"), (TUNES[1], "mp3", "libmp3lame"), (TUNES[2], "ipod", "aac")],
)
def test_a_compressed_hum_finds_a_compressed_song(library, tune, container, codec):
    hum = synthesize_hum(tune.lines[0].melody, transpose=-17, tempo_ratio=1.1, seed=1)
    assert library.search(encode_audio(hum, 16000, container, codec)).results[0].title == tune.title
