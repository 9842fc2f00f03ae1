"""The page in real Chromium, through the real API, Redis and workers."""

import io
import shutil
import signal
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import requests
from playwright.sync_api import expect
from services.stack import allocate_ports, wait_until
from support.audio_files import encode_audio
from support.melodies import generate_melody

from humdex import Library
from humdex.audio.clip import read_clip
from humdex.audio.synthesis import synthesize_contour
from humdex.audio.wav import encode_wav
from humdex_services.network import is_port_free
from web.owner_client import OwnerClient
from web.search_helpers import (
    HUMMED_TITLE,
    RATE_HZ,
    click_button,
    locate_best_title,
    open_search,
    search_file,
    synthesize_unknown_hum,
)

HTML_TITLE = '<img src=x onerror="document.title=1"><b>Bold'
SMALL_PHONE_VIEWPORT = {"width": 390, "height": 664}


@pytest.fixture(scope="module")
def recording(stack):
    """The id and the first 5 s, as WAV bytes, of a song whose title is HTML."""
    song = encode_wav(synthesize_contour(generate_melody(3, 60).to_contour(), RATE_HZ), RATE_HZ)
    with OwnerClient(stack) as owner:
        job = owner.send_request(
            "POST", "/v1/songs", files={"audio": ("long.wav", song)}, data={"title": HTML_TITLE}
        )
        result = wait_until(lambda: owner.send_request("GET", f"/v1/jobs/{job['id']}?wait=10")["result"], 120)
        yield result["results"][0]["id"], song[: 44 + 10 * RATE_HZ]


def start_playback(page):
    with page.expect_response("**/clip?*"):
        click_button(page, "Play from")
    page.wait_for_function("() => played.length")
    expect(page.locator(".play").first).to_have_attribute("aria-pressed", "true")


def test_title_is_escaped_and_only_a_synthesized_clip_is_labelled(page, stack, recording, hum_file):
    page.add_init_script("""window.played = [];
        const play = Audio.prototype.play;
        Audio.prototype.play = function () { return play.call(this).then(() => played.push(this)); }""")
    response = page.goto(f"{stack.url}/#token={stack.settings.search_token}")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    expect(page.locator("#record")).to_be_visible()
    search_file(page, recording[1], HTML_TITLE)
    expect(page.locator("main img, main b")).to_have_count(0)
    start_playback(page)
    expect(page.locator("#playback-notice")).to_be_empty()
    search_file(page, hum_file.read_bytes(), HUMMED_TITLE)
    assert page.evaluate("played.pop().paused")
    start_playback(page)
    expect(page.locator("#playback-notice")).to_contain_text("A tone")
    click_button(page, "Play from")
    expect(page.locator("#playback-notice")).to_be_empty()
    expect(page.get_by_role("alert")).to_be_empty()


def test_hint_warning_is_shown_until_a_hint_matches(page, stack):
    open_search(page, stack)
    search_file(page, synthesize_unknown_hum(), "Not sure")
    page.fill("#hint", "zzyzx")
    page.press("#hint", "Enter")
    expect(page.locator("#result-warnings")).to_contain_text("No song has the words “zzyzx”")
    page.fill("#hint", "ode to joy")
    page.press("#hint", "Enter")
    expect(page.locator("#result-warnings")).to_be_empty()
    expect(page.locator("#matches")).to_contain_text(HUMMED_TITLE)


def test_small_viewport_shows_the_play_button_without_horizontal_overflow(page, stack, recording):
    page.set_viewport_size(SMALL_PHONE_VIEWPORT)
    open_search(page, stack, stack.token)
    for hum, expected_heading in ((recording[1], "Found it"), (synthesize_unknown_hum(), "Not sure")):
        search_file(page, hum, expected_heading)
        expect(page.locator(".play").first).to_be_in_viewport(ratio=1)
        page.evaluate("document.documentElement.style.fontSize = '200%'")
        assert page.evaluate("document.documentElement.scrollWidth") == SMALL_PHONE_VIEWPORT["width"]
        page.evaluate("document.documentElement.style.fontSize = ''")


@pytest.fixture
def fetch_clip(stack, recording):
    """A function that requests a clip of `recording`, by default with the search token."""
    guest_headers = {"Authorization": f"Bearer {stack.settings.search_token}"}

    def fetch_clip(headers=guest_headers, **parameters):
        return requests.get(
            f"{stack.url}/v1/songs/{recording[0]}/clip", parameters, headers=headers, timeout=30
        )

    return fetch_clip


def test_guest_gets_at_most_half_of_a_recording_and_the_owner_all(stack, fetch_clip):
    for start_s, is_original_allowed in ((0, True), (12, False), (1, True)):
        original = fetch_clip(stack.auth, start_s=start_s).content
        melody = fetch_clip(start_s=start_s, sound="melody").content
        assert original != melody
        assert fetch_clip(start_s=start_s).content == (original if is_original_allowed else melody)


def test_clip_requires_a_token(fetch_clip):
    assert fetch_clip({}).status_code == 401


def test_clip_lasts_ten_seconds(stack, fetch_clip):
    with wave.open(io.BytesIO(fetch_clip(stack.auth, start_s=1).content)) as wav:
        assert wav.getnframes() == 10 * wav.getframerate()


@pytest.mark.parametrize(
    "parameters", [{"start_s": -1}, {"start_s": 1e300}, {"reference": 2}, {"line": 9}, {"path": "long.wav"}]
)
def test_invalid_clip_parameters_are_rejected(fetch_clip, parameters):
    assert fetch_clip(**parameters).status_code == 400


@pytest.mark.parametrize(("container", "codec"), [("mp3", "mp3"), ("ipod", "aac"), ("flac", "flac")])
def test_clip_starts_at_the_requested_time(container, codec):
    rate_hz = 44_100  # At 16 kHz, FFmpeg's AAC encoder hangs on this beep, and its MP3 encoder delays it.
    times_s = np.arange(20 * rate_hz) / rate_hz
    beep = (np.sin(2000 * times_s) * (times_s >= 13) / 2).astype(np.float32)
    clip = read_clip(encode_audio(beep, rate_hz, container, codec), start_s=12, duration_s=3, rate_hz=8000)
    assert len(clip) == 3 * 8000
    assert (np.abs(clip) > 0.2).argmax() / 8000 == pytest.approx(1, abs=0.03)


def test_overlays_are_omitted_by_default(stack, hum_file):
    with Library(stack.library) as library:
        assert not library.search(hum_file).overlays


def test_overlay_aligns_the_hum_with_the_melody(stack, hum_file):
    with Library(stack.library) as library:
        result = library.search(hum_file, overlays=True)
    assert len(result.overlays) == len(result.results)
    hum, melody = np.array([result.overlays[0].hum, result.overlays[0].melody])
    is_voiced_in_both = (hum > 0) & (melody > 0)
    assert is_voiced_in_both.mean() > 0.7
    assert np.mean(np.abs(hum - melody)[is_voiced_in_both] < 0.7) > 0.85


def test_search_through_caddy_requires_the_token(page, stack, hum_file):
    assert shutil.which("caddy"), "`make test` installs Caddy"
    port = allocate_ports()["port"]
    program = Path(sys.executable).with_name("humdex-server")
    command = [program, "phone", "--address", "127.0.0.1", "--https-port", str(port)]
    with subprocess.Popen(command, env=stack.environment, stdout=subprocess.PIPE, text=True) as proxy_process:
        try:
            link = next(line for line in proxy_process.stdout if "https://" in line).split()[-1]
            assert link == f"https://127.0.0.1:{port}/#token={stack.settings.search_token}"
            page.goto(link.partition("#")[0])
            expect(page.locator("#sign-in")).to_be_visible()
            page.goto(link)
            expect(page.locator("#record")).to_be_visible()
            page.reload()
            expect(page.locator("#record")).to_be_visible()
            page.set_input_files("#hum-file", hum_file)
            expect(locate_best_title(page)).to_have_text(HUMMED_TITLE)
        finally:
            proxy_process.send_signal(signal.SIGTERM)
    assert proxy_process.returncode == 0
    assert is_port_free("127.0.0.1", port)
