import io
import os
import struct
from contextlib import suppress

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audio_files import build_id3v2_tag, encode_audio, synthesize_sine

from humdex.audio.clip import read_clip
from humdex.audio.decode import open_audio, read_mono
from humdex.audio.wav import encode_wav
from humdex.core.errors import InputError

FORMATS = [
    ("wav", "pcm_u8", 8000),
    ("wav", "pcm_s16le", 44100),
    ("wav", "pcm_s24le", 96000),
    ("wav", "pcm_f32le", 48000),
    ("wav", "pcm_f64le", 11025),
    ("wav", "pcm_mulaw", 8000),
    ("aiff", "pcm_s16be", 22050),
    ("flac", "flac", 44100),
    ("mp3", "libmp3lame", 44100),
    ("ogg", "flac", 16000),
    ("ogg", "libopus", 48000),
    ("webm", "libopus", 48000),
    ("ipod", "aac", 44100),
    ("3gp", "aac", 16000),
    ("adts", "aac", 32000),
    ("mpegts", "mp2", 48000),
    ("asf", "wmav2", 44100),
]


def assert_tone(source, seconds=1.0, tolerance_s=0.15):
    samples = read_mono(source, 8000, max_s=60)
    assert samples.dtype == np.float32
    assert len(samples) / 8000 == pytest.approx(seconds, abs=tolerance_s)
    assert np.abs(np.fft.rfft(samples)).argmax() * 8000 / len(samples) == pytest.approx(440, abs=3)
    assert samples.std() == pytest.approx(0.3 / 2**0.5, rel=0.15)


@pytest.mark.parametrize(("container", "codec", "rate_hz"), FORMATS)
def test_format_is_decoded(container, codec, rate_hz):
    assert_tone(encode_audio(synthesize_sine(rate_hz=rate_hz), rate_hz, container, codec, bit_rate=64000))


def test_amr_is_decoded():
    # Fifty 20 ms frames of the 12.2 kbit/s mode, each a header byte and 31 bytes of parameters.
    assert len(read_mono(b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 50, 8000, max_s=60)) == 8000


def encode_last_channel(channel_count, container, codec):
    samples = np.zeros((16000, channel_count))
    samples[:, -1] = synthesize_sine()
    return encode_audio(samples, 16000, container, codec)


@pytest.mark.parametrize("channel_count", [2, 6, 8, 16])
@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("wv", "wavpack")])
def test_downmix_keeps_a_signal_in_the_last_channel(channel_count, container, codec):
    assert_tone(encode_last_channel(channel_count, container, codec))


@pytest.mark.parametrize("channel_count", [2, 6, 8, 16])
@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("wv", "wavpack")])
def test_reader_keeps_the_channel_count_and_duration(channel_count, container, codec):
    data = encode_last_channel(channel_count, container, codec)
    with open_audio(data) as audio:
        assert (audio.channel_count, audio.duration_s) == (channel_count, 1)
        assert np.concatenate(list(audio.read_blocks(8000, max_s=5))).shape == (8000, channel_count)


def test_long_file_is_decoded_in_contiguous_blocks():
    with open_audio(encode_wav(synthesize_sine(seconds=30), 16000)) as audio:
        blocks = list(audio.read_blocks(8000, max_s=30))
    assert max(map(len, blocks)) < 10 * 8000
    expected = synthesize_sine(seconds=30, rate_hz=8000)
    np.testing.assert_allclose(np.concatenate(blocks)[200:-200, 0], expected[200:-200], atol=1e-3)


@pytest.mark.parametrize("codec", ["pcm_u8", "pcm_s16le"])
def test_wav_fast_path_matches_ffmpeg(codec):
    data = encode_audio(
        np.stack([synthesize_sine(), synthesize_sine(550) + 0.1], axis=1), 16000, "wav", codec
    )
    with open_audio(data) as audio:
        expected = np.concatenate(list(audio.read_mono_blocks(8000, max_s=5)))
    np.testing.assert_allclose(read_mono(data, 8000, max_s=5), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["a.txt", "concat:a|b", "%03d.png", "歌 é.gsm", "-", "x.m3u8", "x.ul"])
def test_file_name_does_not_affect_format_detection(tmp_path, name):
    (tmp_path / name).write_bytes(encode_audio(synthesize_sine(), 16000, "mp3", "libmp3lame"))
    assert_tone(tmp_path / name)


@pytest.mark.parametrize("tag_bytes", [20, 2**21])
@pytest.mark.parametrize(
    ("container", "codec"),
    [("adts", "aac"), ("flac", "flac"), ("wav", "pcm_s16le"), ("ogg", "libopus"), ("ipod", "aac")],
)
def test_audio_after_id3_tags_is_decoded(container, codec, tag_bytes):
    tag = build_id3v2_tag(APIC=b"\0image/png\0\3\0" + np.random.default_rng(0).bytes(tag_bytes))
    assert_tone(
        tag + build_id3v2_tag(TSSE=b"\0Ripper") + encode_audio(synthesize_sine(), 16000, container, codec)
    )


def encode_ogg_link(codec, rate_hz, channel_count, seconds=1, frequency_hz=440):
    samples = np.stack([synthesize_sine(frequency_hz, seconds, rate_hz)] * channel_count, axis=1)
    return encode_audio(samples, rate_hz, "ogg", codec)


@pytest.mark.parametrize(
    "second_link",
    [("libopus", 48000, 1), ("libopus", 48000, 2), ("flac", 22050, 1), ("flac", 44100, 2)],
    ids=str,
)
def test_every_link_of_an_ogg_chain_is_decoded(second_link):
    first_link = encode_ogg_link("libopus", 48000, 1)
    assert_tone(first_link + encode_ogg_link(*second_link) + first_link, seconds=3)


def test_corrupt_link_is_skipped():
    link = encode_ogg_link("libopus", 48000, 1)
    assert_tone(link + link[:60] + encode_ogg_link("flac", 8000, 2), seconds=2)


@pytest.fixture
def two_link_audio():
    with open_audio(encode_ogg_link("flac", 8000, 1, 12) + encode_ogg_link("flac", 16000, 1, 12)) as audio:
        yield audio


def test_duration_includes_every_link(two_link_audio):
    assert two_link_audio.duration_s == pytest.approx(24, abs=0.1)


def test_duration_limit_includes_every_link(two_link_audio):
    with pytest.raises(InputError, match="20 seconds"):
        next(two_link_audio.read_blocks(8000, max_s=20))


def test_too_many_links_are_rejected():
    with pytest.raises(InputError, match="10,000 streams"):
        read_mono(encode_ogg_link("libopus", 48000, 1)[:60] * 10_001, 8000, max_s=60)


@pytest.mark.parametrize(("start_s", "expected_hz"), [(2, [440, 660]), (3.9, [660, 660]), (5, [660, 880])])
def test_clip_start_is_relative_to_the_first_link(tmp_path, start_s, expected_hz):
    links = [("libopus", 48000, 1, 3, 440), ("flac", 16000, 2, 3, 660), ("libopus", 48000, 2, 3, 880)]
    (tmp_path / "chain").write_bytes(b"".join(encode_ogg_link(*link) for link in links))
    seconds = read_clip(tmp_path / "chain", start_s=start_s, duration_s=2, rate_hz=8000).reshape(2, 8000)
    assert list(np.abs(np.fft.rfft(seconds)).argmax(axis=1)) == pytest.approx(expected_hz, abs=2)


def encode_video(*, with_audio):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as output:
        video = output.add_stream("mpeg4", rate=5, width=32, height=32)
        if with_audio:
            audio_stream = output.add_stream("flac", rate=16000, layout="mono")
            frame = av.AudioFrame.from_ndarray(synthesize_sine()[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            output.mux(audio_stream.encode(frame) + audio_stream.encode(None))
        video_frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
        output.mux(video.encode(video_frame) + video.encode(None))
    return file.getvalue()


def test_audio_stream_of_a_video_is_decoded():
    assert_tone(encode_video(with_audio=True))


def test_video_without_audio_is_rejected():
    with pytest.raises(InputError, match="no audio stream"):
        read_mono(encode_video(with_audio=False), 8000, max_s=60)


RECOVERABLE_FORMATS = [
    ("wav", "pcm_s16le"),
    ("flac", "flac"),
    ("mp3", "libmp3lame"),
    ("webm", "libopus"),
    ("ogg", "libopus"),
]


@pytest.mark.parametrize(("container", "codec"), RECOVERABLE_FORMATS)
def test_truncated_file_is_decoded_up_to_its_end(container, codec):
    data = encode_audio(synthesize_sine(seconds=12), 16000, container, codec)
    assert_tone(data[: len(data) // 2 + 1], seconds=6, tolerance_s=1.5)


@pytest.mark.parametrize(("container", "codec"), RECOVERABLE_FORMATS)
def test_decoding_continues_after_a_zeroed_range(container, codec):
    data = encode_audio(synthesize_sine(seconds=12), 16000, container, codec)
    middle = len(data) // 2
    corrupted = data[:middle] + bytes(600) + data[middle + 600 :]
    assert len(read_mono(corrupted, 8000, max_s=60)) > 7 * 8000


@pytest.mark.parametrize("stated_bytes", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_wav_with_a_placeholder_length_is_decoded(stated_bytes):
    data = encode_wav(synthesize_sine(), 16000)
    assert_tone(data[:40] + struct.pack("<I", stated_bytes) + data[44:])


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("adts", "aac")])
def test_rate_and_channel_count_may_change_mid_stream(container, codec):
    options = {"write_xing": "0", "id3v2_version": "0"} if container == "mp3" else None
    stereo = np.stack([synthesize_sine(rate_hz=44100)] * 2, axis=1)
    parts = [
        encode_audio(x, rate, container, codec, options=options)
        for x, rate in [(stereo, 44100), (synthesize_sine(), 16000)]
    ]
    assert_tone(b"".join(parts), seconds=2, tolerance_s=0.3)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_samples_are_rejected(value):
    samples = synthesize_sine()
    samples[99] = value
    with pytest.raises(InputError, match="NaN or infinity"):
        read_mono(encode_audio(samples, 16000, "wav", "pcm_f32le"), 8000, max_s=60)


def create_sparse_file(path, size_bytes):
    with path.open("wb") as file:
        file.truncate(size_bytes)


@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (os.mkdir, "directory"),
        (os.mkfifo, "pipe"),
        (lambda path: None, "no such file"),
        (lambda path: create_sparse_file(path, 17 * 2**30), "16 GiB"),
    ],
    ids=["directory", "pipe", "missing", "oversized"],
)
def test_error_for_an_invalid_path_names_the_cause(tmp_path, create, cause):
    create(tmp_path / "input")
    with pytest.raises(InputError, match=cause):
        read_mono(tmp_path / "input", 8000, max_s=60)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear diary", "not a known audio format"),
        (encode_wav(synthesize_sine()[:0], 8000), "empty"),
        (encode_wav(synthesize_sine()[:20], 10), "sample rate"),
    ],
    ids=["no bytes", "text", "no samples", "10 Hz"],
)
def test_error_for_invalid_content_names_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_mono(content, 8000, max_s=60)


def test_duration_limit_is_checked_before_the_first_block():
    with (
        open_audio(encode_wav(synthesize_sine(seconds=30), 16000)) as audio,
        pytest.raises(InputError, match="20 seconds"),
    ):
        next(audio.read_blocks(8000, max_s=20))


def test_duration_limit_applies_without_a_stated_duration():
    with pytest.raises(InputError, match="2 seconds"):
        read_mono(
            encode_audio(synthesize_sine(seconds=3), 16000, "webm", "libopus", options={"live": "1"}),
            8000,
            max_s=2,
        )


def test_overstated_duration_is_ignored():
    data = bytearray(encode_audio(synthesize_sine(), 16000, "flac", "flac"))
    data[22] = 0x40  # The top of the sample count in STREAMINFO.
    assert_tone(bytes(data))


FUZZ_INPUTS = [
    encode_audio(synthesize_sine(seconds=0.2, rate_hz=rate), rate, *kind, bit_rate=64000)
    for *kind, rate in FORMATS
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.integers(0, len(FUZZ_INPUTS) - 1),
    st.dictionaries(st.integers(0, 700), st.integers(0, 255), max_size=8),
)
def test_corrupt_input_gives_finite_samples_or_an_input_error(input_index, changes):
    data = bytearray(FUZZ_INPUTS[input_index])
    for position, value in changes.items():
        data[position % len(data)] = value
    with suppress(InputError):
        assert np.isfinite(read_mono(bytes(data), 8000, max_s=60)).all()
