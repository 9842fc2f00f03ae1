"""Test that a file cannot make the decoder open other inputs. The tests create every target themselves."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import pytest
from support.audio_files import encode_audio, synthesize_sine

from humdex.audio.decode import read_mono
from humdex.core.errors import InputError

MP3 = encode_audio(synthesize_sine(), 16000, "mp3", "libmp3lame")
HLS = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
PLAYLISTS = {
    "list.m3u8": HLS,
    "master.m3u8": "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\n{}\n",
    "list.ffconcat": "ffconcat version 1.0\nfile '{}'\n",
    "list.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
    '<AdaptationSet mimeType="audio/mp3"><Representation id="1"><BaseURL>{}</BaseURL>'
    "</Representation></AdaptationSet></Period></MPD>",
}


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mock.requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(MP3)

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests, mock.url = [], f"http://127.0.0.1:{mock.server_port}/other.mp3"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture(autouse=True)
def other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "other.mp3").write_bytes(MP3)


@pytest.mark.parametrize("name", PLAYLISTS)
def test_playlist_entries_are_not_opened(name, tmp_path, server):
    for target in ("other.mp3", tmp_path / "other.mp3", server.url):
        (tmp_path / name).write_text(PLAYLISTS[name].format(target))
        for source in (tmp_path / name, (tmp_path / name).read_bytes()):
            with pytest.raises(InputError, match="not followed"):
                read_mono(source, 8000, max_s=60)
    assert server.requests == []


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat"])
def test_unrestricted_ffmpeg_opens_playlist_entries(name, tmp_path):
    (tmp_path / name).write_text(PLAYLISTS[name].format("other.mp3"))
    with av.open(name) as container:
        assert next(container.decode(audio=0)).samples


def test_a_session_description_opens_no_port():
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.bind(("127.0.0.1", 0))
        port = udp_socket.getsockname()[1]
        sdp = f"v=0\no=- 0 0 IN IP4 127.0.0.1\ns=x\nc=IN IP4 127.0.0.1\nm=audio {port} RTP/AVP 0\n"
        av.logging.set_level(av.logging.ERROR)
        try:
            with av.logging.Capture() as log, pytest.raises(InputError, match="not followed"):
                read_mono(sdp.encode(), 8000, max_s=60)
        finally:
            av.logging.set_level(None)
    assert any("'rtp' not on whitelist" in message for *_, message in log)


def test_quicktime_data_reference_is_not_opened(tmp_path):
    movie = encode_audio(synthesize_sine(), 16000, "mov", "pcm_s16le")
    (tmp_path / "other.mov").write_bytes(movie)
    # An alias record: 130 bytes of names and dates, two directory depths, 16 reserved, then an absolute path.
    path = b"/other.mov"
    alias = bytes(130) + b"\0\1\0\1" + bytes(16) + b"\0\2" + len(path).to_bytes(2) + path + b"\xff\xff\0\0"
    entry = (12 + len(alias)).to_bytes(4) + b"alis" + bytes(4) + alias
    start = movie.index(b"dref") + 12
    data = bytearray(movie[:start] + entry + movie[start + 12 :])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        box_offset = data.rindex(box, 0, start) - 4
        data[box_offset : box_offset + 4] = (
            int.from_bytes(data[box_offset : box_offset + 4]) + len(alias)
        ).to_bytes(4)
    (tmp_path / "reference.mov").write_bytes(data)
    with av.open(str(tmp_path / "reference.mov"), container_options={"enable_drefs": "1"}) as container:
        assert next(container.decode(audio=0)).samples
    with pytest.raises(InputError, match="no sound"):
        read_mono(tmp_path / "reference.mov", 8000, max_s=60)
