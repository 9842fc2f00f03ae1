"""What the page shows when the input, the token or the server fails."""

import os
import signal

import pytest
from playwright.sync_api import expect
from services.stack import wait_until

from web.search_helpers import (
    HUMMED_TITLE,
    SILENT_WAV,
    click_button,
    locate_best_title,
    open_search,
    search_file,
)

ONE_PIXEL_GIF = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")


def test_denied_microphone_preserves_the_result_of_a_dropped_file(page, stack, hum_file):
    page.context.clear_permissions()
    open_search(page, stack)
    drop_script = """bytes => { const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "hum.wav"));
        dispatchEvent(new DragEvent("drop", {dataTransfer})); }"""
    page.evaluate(drop_script, list(hum_file.read_bytes()))
    expect(locate_best_title(page)).to_have_text(HUMMED_TITLE)
    click_button(page, "Record a hum")
    expect(page.get_by_role("alert")).to_contain_text("microphone is blocked")
    expect(locate_best_title(page)).to_be_visible()


def test_microphone_without_samples_times_out(page, stack):
    page.clock.install()
    page.add_init_script("""AudioContext.prototype.resume = async () => { window.isConnected = true; };
        window.AudioContext = class extends AudioContext { constructor() { super(); this.suspend(); } }""")
    open_search(page, stack)
    click_button(page, "Record a hum")
    wait_until(lambda: page.evaluate("window.isConnected"))
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("no sound. Check its microphone")


def test_invalid_input_shows_advice(page, stack):
    open_search(page, stack)
    alert = page.get_by_role("alert")
    search_file(page, SILENT_WAV)
    expect(alert).to_contain_text("No melody was heard. Hum")
    for invalid_content in (b"no sound", ONE_PIXEL_GIF):
        search_file(page, invalid_content)
        expect(alert).to_contain_text("Choose a recording")
        expect(page.locator("#retry")).to_be_hidden()


def test_server_error_is_shown_and_the_query_can_be_retried(page, stack, hum_file):
    open_search(page, stack)
    alert = page.get_by_role("alert")
    page.route("**/v1/queries*", lambda route: route.fulfill(status=503), times=1)
    search_file(page, hum_file.read_bytes())
    expect(alert).to_contain_text("busy")
    error_body = {"error": {"code": "disk_full", "message": "The disk is full."}}
    page.route("**/v1/queries*", lambda route: route.fulfill(status=507, json=error_body), times=1)
    click_button(page, "Send the hum again")
    expect(alert).to_contain_text("disk is full")
    click_button(page, "Send the hum again")
    expect(locate_best_title(page)).to_have_text(HUMMED_TITLE)


@pytest.mark.parametrize("selector", ["#record", "nav [href='#library']"])
def test_outage_message_is_cleared_on_reconnection(page, stack, selector):
    open_search(page, stack, stack.token)
    page.context.set_offline(True)
    page.click(selector)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_empty()


def test_search_on_a_stalled_server_can_be_canceled_and_times_out(page, stack, hum_file):
    page.clock.install()
    open_search(page, stack)
    process_group_id = os.getpgid(stack.get_pid("api"))
    os.killpg(process_group_id, signal.SIGSTOP)
    try:
        search_file(page, hum_file.read_bytes())
        click_button(page, "Cancel")
        click_button(page, "Send the hum again")
        expect(page.locator("#status")).to_have_text("Searching…")
        page.clock.fast_forward(30_000)
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
    finally:
        os.killpg(process_group_id, signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_empty()
    click_button(page, "Send the hum again")
    expect(locate_best_title(page)).to_have_text(HUMMED_TITLE)


def test_rejected_token_shows_the_token_form_and_preserves_the_hum(page, stack):
    def replace_token(route):
        route.continue_(headers=route.request.headers | {"authorization": "Bearer replaced"})

    open_search(page, stack, stack.settings.search_token)
    page.route("**/v1/**", replace_token)
    click_button(page, "Record a hum")
    expect(page.get_by_role("alert")).to_contain_text("Enter it anew")
    expect(page.locator("#token")).to_be_focused()
    page.unroute("**/v1/**")
    page.fill("#token", stack.token)
    page.press("#token", "Enter")
    expect(page.locator("#sign-in")).to_be_hidden()
    click_button(page, "Send the hum again")
    expect(locate_best_title(page)).to_have_text(HUMMED_TITLE)


def test_page_loaded_during_a_redis_outage_recovers_without_a_token_prompt(page, stack, hum_file):
    stack.kill("redis")
    try:
        page.goto(f"{stack.url}/#token={stack.settings.search_token}")
        expect(page.get_by_role("alert")).to_contain_text("Part of the server is down")
        expect(page.locator("#sign-in")).to_be_hidden()
    finally:
        stack.start("redis")
    expect(page.locator("#record")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_empty()
    search_file(page, hum_file.read_bytes(), "Found it")
