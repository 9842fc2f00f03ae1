"""Helpers for the tests of the search view."""

import io
import wave

import numpy as np
from playwright.sync_api import expect
from support.melodies import generate_melody

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav

HUMMED_TITLE = "Ode to Joy"
RATE_HZ = 16000
SILENT_WAV = encode_wav(np.zeros(3 * RATE_HZ), RATE_HZ)
# Playwright does not expose the body of a request that includes a file.
_RECORD_QUERIES_SCRIPT = """window.queries = [];
    const originalFetch = fetch;
    window.fetch = (path, options) => {
        if (path.startsWith("/v1/queries")) queries.push(options.body);
        return originalFetch(path, options);
    }"""


def build_file_payload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def synthesize_unknown_hum(seconds=5):
    """Return a WAV hum, `seconds` long, of a tune that is not in the library."""
    return encode_wav(synthesize_hum(generate_melody(1), transpose=-7, seconds=seconds), RATE_HZ)


def open_search(page, stack, token=""):
    page.add_init_script(_RECORD_QUERIES_SCRIPT)
    page.goto(f"{stack.url}/#token={token or stack.settings.search_token}")
    expect(page.locator("#record")).to_be_visible()


def search_file(page, content, expected_heading=None):
    page.set_input_files("#hum-file", build_file_payload("hum.wav", content))
    if expected_heading:
        expect(page.get_by_role("heading", name=expected_heading)).to_be_visible()


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()


def locate_best_title(page):
    return page.locator(".match .title").first


def get_query_fields(page, field):
    """Return the value of the form field `field` in each query sent so far."""
    return page.evaluate("field => queries.map((form) => form.get(field))", field)


def get_take_counts(page):
    return page.evaluate("queries.map((form) => form.getAll('audio').length)")


def read_query_audio(page, query_index):
    """Return the samples and the sample rate in Hz of the last take of the query at `query_index`."""
    read_script = (
        """async (index) => new Uint8Array(await queries.at(index).getAll("audio").at(-1).arrayBuffer())"""
    )
    with wave.open(io.BytesIO(bytes(page.evaluate(read_script, query_index)))) as wav:
        assert wav.getnchannels() == 1
        return np.frombuffer(wav.readframes(wav.getnframes()), "<i2") / 2**15, wav.getframerate()


def get_query_duration_s(page, query_index):
    samples, rate_hz = read_query_audio(page, query_index)
    return len(samples) / rate_hz


def override_query_durations(page, durations_s):
    """Replace the server's `live_looks_s` with `durations_s`, so that a live search ends before 20 s."""

    def fulfill_server_info(route):
        route.fulfill(json=route.fetch().json() | {"live_looks_s": durations_s})

    page.route("**/v1/server", fulfill_server_info)
