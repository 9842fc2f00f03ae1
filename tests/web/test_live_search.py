"""Live search during a recording, in real Chromium, through the real API, Redis and workers."""

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from humdex.audio.wav import encode_wav
from web.search_helpers import (
    HUMMED_TITLE,
    SILENT_WAV,
    click_button,
    get_query_duration_s,
    get_query_fields,
    get_take_counts,
    locate_best_title,
    open_search,
    override_query_durations,
    read_query_audio,
    search_file,
    synthesize_unknown_hum,
)

RECORD_ANNOUNCEMENTS_SCRIPT = """() => {
    window.announced = [];
    for (const region of document.querySelectorAll("[role=status], [role=alert], [aria-live]")) {
        const recordText = () => announced.push(region.textContent);
        const options = {childList: true, characterData: true, subtree: true};
        new MutationObserver(recordText).observe(region, options);
    }
}"""
RECORD_TRACKS_SCRIPT = """window.tracks = [];
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        const stream = await getUserMedia(constraints);
        tracks.push(...stream.getTracks());
        return stream;
    }"""


def click_and_wait_for_query(page, label):
    with page.expect_request("**/v1/queries*"):
        click_button(page, label)


def test_recording_stops_automatically_at_a_match(page, stack):
    query_durations_s = requests.get(f"{stack.url}/v1/server", headers=stack.auth, timeout=10).json()[
        "live_looks_s"
    ]
    page.add_init_script(RECORD_TRACKS_SCRIPT)
    open_search(page, stack)
    page.get_by_role("button", name="Record a hum").press("Enter")
    expect(page.locator("#result-heading")).to_have_text("Found it")
    expect(locate_best_title(page)).to_have_text(HUMMED_TITLE)
    assert page.evaluate("tracks.map((track) => track.readyState)") == ["ended"]
    [live_session_id] = set(get_query_fields(page, "listening"))
    assert len(live_session_id) >= 16
    assert get_query_duration_s(page, 0) == query_durations_s[0]
    assert get_query_duration_s(page, -1) in query_durations_s[:-1]
    assert page.locator("path.hum").first.bounding_box()["width"] > 200
    expect(page.locator(".confirm").first).to_be_hidden()


def test_interim_matches_cause_no_layout_shift_or_announcement(page, stack, microphone_file):
    microphone_file.write_bytes(synthesize_unknown_hum())
    override_query_durations(page, [2.5, 3, 3.5, 4, 4.5])
    open_search(page, stack)
    page.evaluate(RECORD_ANNOUNCEMENTS_SCRIPT)
    click_button(page, "Record a hum")
    expect(page.locator("#interim-panel")).to_be_visible()
    boxes = [page.locator(selector).bounding_box() for selector in ("#record", "#interim-panel")]
    expect(page.locator("#interim-matches li")).to_have_count(3)
    assert [page.locator(selector).bounding_box() for selector in ("#record", "#interim-panel")] == boxes
    expect(page.locator("#result-heading")).to_have_text("Not sure")
    expect(page.locator("#interim-panel")).to_be_hidden()
    assert get_query_duration_s(page, -1) == 4.5
    announcements = page.evaluate("announced")
    assert [text for text in announcements if "“" in text] == announcements[-1:]
    assert len(announcements) == len(set(announcements))


def test_enter_stops_an_additional_take_that_includes_the_typed_hint(page, stack, microphone_file):
    microphone_file.write_bytes(synthesize_unknown_hum(20))
    open_search(page, stack)
    search_file(page, synthesize_unknown_hum(), "Not sure")
    click_button(page, "Play from")
    page.fill("#hint", "ode to joy")
    click_and_wait_for_query(page, "Keep humming")
    assert page.locator(".play").first.get_attribute("aria-pressed") == "false"
    expect(page.get_by_role("button", name="Play from")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=HUMMED_TITLE)).to_be_visible()
    assert get_query_duration_s(page, -1) < 15
    assert (get_take_counts(page)[-1], get_query_fields(page, "hint")[-1]) == (2, "ode to joy")
    assert len(set(get_query_fields(page, "listening")[1:])) == 1
    expect(page.locator("#hint")).to_have_value("ode to joy")


def test_silent_additional_take_is_reported_and_discarded(page, stack, microphone_file):
    microphone_file.write_bytes(SILENT_WAV)
    open_search(page, stack)
    search_file(page, synthesize_unknown_hum(), "Not sure")
    click_button(page, "Keep humming")
    expect(page.locator("#status")).to_contain_text("Is the microphone muted?")
    click_button(page, "Stop and search")
    expect(page.locator("#result-warnings")).to_contain_text("Nothing was heard that time")
    click_button(page, "Use hint")
    expect(page.locator("#result-warnings")).to_be_empty()
    assert get_take_counts(page)[-2:] == [2, 1]


def test_fixed_duration_survives_a_reload_and_records_low_passed_audio(page, stack, microphone_file):
    times_s = np.arange(6 * 48000) / 48000
    microphone_file.write_bytes(
        encode_wav(sum(np.sin(2 * np.pi * hz * times_s) / 4 for hz in (1000, 13000)), 48000)
    )
    open_search(page, stack)
    page.get_by_label("Stop after five seconds").check()
    page.reload()
    click_button(page, "Record a hum")
    expect(page.locator("#countdown")).to_have_text("4")
    expect(page.get_by_role("alert")).to_contain_text("No melody was heard")
    assert get_query_fields(page, "listening") == [""]
    samples, rate_hz = read_query_audio(page, 0)
    assert len(samples) == 5 * rate_hz
    assert 14000 <= rate_hz <= 18000
    # The median, since a busy machine's fake microphone leaves gaps. Each bin is 10 Hz.
    frames = samples.reshape(50, -1)
    levels = (
        np.median(np.abs(np.fft.rfft(frames * np.hanning(frames.shape[1]))), axis=0) * 4 / frames.shape[1]
    )
    assert levels[100] == pytest.approx(0.25, rel=0.1)
    assert levels[(rate_hz - 13000) // 10] < levels[100] / 300


def test_partial_queries_are_limited_and_a_stale_response_is_ignored(page, stack, microphone_file):
    microphone_file.write_bytes(synthesize_unknown_hum(20))
    override_query_durations(page, [*np.arange(2.5, 4, 0.125), 20])
    open_search(page, stack)
    pending_routes = []
    page.route("**/v1/queries*", lambda route: pending_routes.append(route))
    click_button(page, "Record a hum")
    expect(page.locator("#status")).to_contain_text("No answer from the server yet")
    assert len(get_query_fields(page, "hint")) == 3

    def fulfill_query(route, heard_s, status, title):
        result = {"status": status, "heard_s": heard_s, "results": [{"title": title, "confidence": 0.5}]}
        with page.expect_request("**/v1/queries*"):
            route.fulfill(status=202, json={"state": "succeeded", "result": result})

    fulfill_query(pending_routes[1], 2.625, "unsure", "Newer")
    fulfill_query(pending_routes[0], 2.5, "match", "Older")
    expect(page.locator("#interim-matches .title")).to_have_text("Newer")
    expect(page.get_by_role("button", name="Stop and search")).to_be_visible()


def test_selecting_a_file_or_the_library_view_stops_a_recording(page, stack, microphone_file, hum_file):
    microphone_file.write_bytes(SILENT_WAV)
    page.add_init_script(RECORD_TRACKS_SCRIPT)
    open_search(page, stack)
    click_button(page, "Record a hum")
    expect(page.locator("#interim-panel")).to_be_visible()
    search_file(page, hum_file.read_bytes(), "Found it")
    click_button(page, "Record a hum")
    expect(page.locator("#interim-panel")).to_be_visible()
    page.get_by_role("link", name="Library").click()
    expect(page.locator("#sign-in")).to_be_visible()
    assert page.evaluate("tracks.map((track) => track.readyState)") == ["ended", "ended"]
    expect(page.get_by_role("alert")).to_be_empty()


@pytest.mark.parametrize("is_stale", [False, True])
def test_final_query_is_repeated_if_its_result_is_stale(page, stack, microphone_file, is_stale):
    def fulfill_with_stale_result(route):
        result = {"status": "no_melody", "heard_s": 2.5, "results": []}
        route.fulfill(status=202, json={"state": "succeeded", "result": result})

    microphone_file.write_bytes(synthesize_unknown_hum())
    override_query_durations(page, [3.3])
    open_search(page, stack)
    if is_stale:
        page.route("**/v1/queries*", fulfill_with_stale_result, times=1)
    click_button(page, "Record a hum")
    expect(page.locator("#result-heading")).to_have_text("Not sure")
    assert len(get_query_fields(page, "listening")) == 1 + is_stale
