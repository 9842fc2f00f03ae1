"""Confirming a match and excluding one, in real Chromium, through the real API, Redis and workers."""

import hashlib

import pytest
from playwright.sync_api import expect
from services.lossy_proxy import lossy_proxy
from services.stack import wait_until

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.demo.hum import synthesize_demo_hum
from humdex.ingest.tunes import read_tunes
from web.owner_client import OwnerClient
from web.search_helpers import (
    HUMMED_TITLE,
    RATE_HZ,
    SILENT_WAV,
    click_button,
    get_take_counts,
    locate_best_title,
    open_search,
    search_file,
    synthesize_unknown_hum,
)

APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"
CONFIRM_LABEL = f"That{APOSTROPHE}s the one"
DECLINE_LABEL = f"Don{APOSTROPHE}t keep it"


@pytest.fixture
def owner(stack, page):
    """Opens the search view with the write token. Teardown deletes every confirmed hum."""
    with OwnerClient(stack) as owner:
        open_search(page, stack, stack.token)
        yield owner
    for song in owner.list_songs():
        for reference_number in range(song["reference_count"], 1, -1):
            owner.send_request(
                "DELETE",
                f"/v1/songs/{song['id']}/references/{reference_number}",
                params={"reference_count": reference_number},
            )


def list_confirmed_hums(owner):
    """Return the song title and the SHA-256 digest of each confirmed hum."""
    songs = [
        owner.send_request("GET", f"/v1/songs/{song['id']}")
        for song in owner.list_songs()
        if "hum" in song["kinds"]
    ]
    return [(song["title"], reference["sha256"]) for song in songs for reference in song["references"][1:]]


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


def locate_notice(page):
    return page.locator(".match .notice")


def test_confirmed_hum_preserves_the_start_time_and_clip_and_is_stored_once(page, owner):
    [tune] = [tune for tune in read_tunes(TUNES_PATH, None) if tune.title == HUMMED_TITLE]
    hum = encode_wav(synthesize_hum(tune.lines[0].melody, start_s=2.5, transpose=-19), RATE_HZ)
    search_file(page, hum, "Found it")
    play_label = page.locator(".play").first.inner_text()
    assert play_label != "Play from 0:00"
    click_button(page, CONFIRM_LABEL)
    expect(locate_notice(page)).to_contain_text("Your hum is kept")
    expect(page.get_by_role("button", name=CONFIRM_LABEL)).to_have_count(0)
    assert list_confirmed_hums(owner) == [(HUMMED_TITLE, compute_sha256(hum))]

    search_file(page, hum, "Found it")
    expect(page.locator(".notice")).to_have_count(0)
    expect(page.locator(".play").first).to_have_text(play_label)
    with page.expect_request("**/clip?reference=1&*"):
        click_button(page, "Play from")
    click_button(page, CONFIRM_LABEL)
    expect(locate_notice(page)).to_contain_text("has your hum already")
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)


def test_only_the_matching_take_is_stored_and_undo_removes_it(page, owner):
    search_file(page, synthesize_unknown_hum(), "Not sure")
    with page.expect_request("**/v1/queries*"):
        click_button(page, "Keep humming")
    expect(page.get_by_role("heading", name="Found it")).to_be_visible(timeout=40_000)
    click_button(page, f"{CONFIRM_LABEL}: {HUMMED_TITLE}")
    expect(locate_notice(page)).to_contain_text("Your hum is kept")
    [(title, sha256)] = list_confirmed_hums(owner)
    assert title == HUMMED_TITLE
    assert sha256 != compute_sha256(synthesize_unknown_hum())
    click_button(page, "Undo")
    expect(locate_notice(page)).to_contain_text("is not kept")
    assert not list_confirmed_hums(owner)
    expect(page.locator(".confirm").first).to_be_visible()


def test_non_matching_hum_prompts_and_is_not_stored_if_declined(page, owner):
    search_file(page, synthesize_unknown_hum(), "Not sure")
    card = page.locator(".match").last
    expect(card).to_contain_text("under 1%")
    job_count = len(owner.list_jobs())
    card.locator(".confirm").click()
    expect(locate_notice(page)).to_contain_text("does not sound like")
    click_button(page, DECLINE_LABEL)
    expect(locate_notice(page)).to_contain_text("is not kept")
    assert len(owner.list_jobs()) == job_count


def test_non_matching_hum_can_be_stored_and_removed_after_an_exclusion(page, owner):
    search_file(page, synthesize_unknown_hum(), "Not sure")
    card = page.locator(".match").last
    title = card.locator(".title").inner_text()
    card.locator(".confirm").click()
    click_button(page, DECLINE_LABEL)
    card.locator(".confirm").click()
    click_button(page, "Keep it anyway")
    expect(locate_notice(page)).to_contain_text("Your hum is kept")
    assert list_confirmed_hums(owner) == [(title, compute_sha256(synthesize_unknown_hum()))]

    search_file(page, synthesize_unknown_hum(), "Found it")
    expect(locate_best_title(page)).to_have_text(title)
    click_button(page, "Not this one")
    expect(page.locator("#exclusions")).to_contain_text("found through a kept hum")
    expect(page.locator("#matches")).not_to_contain_text(title)
    click_button(page, "Remove that hum")
    expect(page.locator("#exclusions")).to_contain_text("hum is removed")
    assert not list_confirmed_hums(owner)


def test_low_confidence_match_prompts_before_storing(page, owner):
    search_file(page, synthesize_unknown_hum(), "Not sure")
    job_count = len(owner.list_jobs())
    click_button(page, CONFIRM_LABEL)
    expect(locate_notice(page)).to_contain_text("was not the likely answer")
    click_button(page, DECLINE_LABEL)
    expect(locate_notice(page)).to_contain_text("is not kept")
    assert len(owner.list_jobs()) == job_count


@pytest.fixture
def misleading_hum(page, owner):
    """A hum of an unknown tune has been confirmed for the first, unlikely song."""
    search_file(page, synthesize_unknown_hum(), "Not sure")
    click_button(page, CONFIRM_LABEL)
    click_button(page, "Keep it anyway")
    expect(locate_notice(page)).to_contain_text("Your hum is kept")


def test_owner_can_remove_the_confirmed_hum_behind_a_result(page, owner, misleading_hum):
    search_file(page, synthesize_unknown_hum(), "Found it")
    expect(page.locator("#status")).to_contain_text("going by a confirmed hum")
    expect(page.locator(".confirmed-hum-warning")).to_contain_text("rests on a hum that someone confirmed")
    page.once("dialog", lambda dialog: dialog.dismiss())
    click_button(page, "Remove the confirmed hum")
    assert list_confirmed_hums(owner)
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "Remove the confirmed hum")
    expect(page.locator("#result-heading")).to_have_text("Not sure")
    expect(page.locator(".confirmed-hum-warning")).to_have_count(0)
    assert not list_confirmed_hums(owner)


def test_slow_hum_removal_does_not_replace_a_newer_search(page, owner, misleading_hum, hum_file):
    search_file(page, synthesize_unknown_hum(), "Found it")
    pending_routes = []
    page.route("**/references/*", lambda route: pending_routes.append(route))
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "Remove the confirmed hum")
    search_file(page, hum_file.read_bytes(), HUMMED_TITLE)
    expect(page.locator("#status")).to_have_text(f"That is “{HUMMED_TITLE}”.")
    query_count = len(get_take_counts(page))
    with page.expect_request_finished(lambda request: request.method == "DELETE"):
        pending_routes[0].continue_()
    page.evaluate("fetch('/healthz')")  # The page handles the DELETE response during this round trip.
    assert len(get_take_counts(page)) == query_count


def test_guest_sees_the_confirmed_hum_warning_without_the_remove_button(page, stack, misleading_hum):
    page.evaluate("sessionStorage.clear()")
    page.goto("about:blank")
    open_search(page, stack)
    search_file(page, synthesize_unknown_hum(), "Found it")
    expect(page.locator(".confirmed-hum-warning")).to_be_visible()
    expect(page.locator(".remove-hum")).to_be_hidden()


def test_guest_can_exclude_a_song_and_undo_the_exclusion(page, stack, hum_file):
    open_search(page, stack)
    search_file(page, hum_file.read_bytes(), "Found it")
    click_button(page, "Not this one")
    expect(page.locator("#exclusions p")).to_have_text(f"“{HUMMED_TITLE}” is left out.")
    expect(page.locator("#matches")).not_to_contain_text(HUMMED_TITLE)
    click_button(page, "Put it back")
    expect(locate_best_title(page)).to_have_text(HUMMED_TITLE)
    expect(page.locator("#exclusions")).to_be_hidden()


def test_queued_confirmation_is_reported_separately_from_the_next_result(page, owner, hum_file):
    other_title, other_hum = synthesize_demo_hum("Greensleeves")
    with owner.suspend_ingestion():
        search_file(page, hum_file.read_bytes(), "Found it")
        click_button(page, CONFIRM_LABEL)
        expect(locate_notice(page)).to_contain_text("waits its turn")
        expect(locate_notice(page).locator("progress")).to_be_visible()
        search_file(page, other_hum, other_title)
        click_button(page, CONFIRM_LABEL)
        expect(locate_notice(page)).to_contain_text("waits its turn")
        locate_notice(page).get_by_role("button", name="Undo").click()
        expect(locate_notice(page)).to_contain_text("is not kept")
    expect(page.locator("#other-confirmations")).to_contain_text(
        f"earlier hum is kept, and will help to find “{HUMMED_TITLE}”"
    )
    expect(page.locator("#status")).to_have_text(f"That is “{other_title}”.")
    expect(page.locator("#result-panel")).not_to_contain_text(HUMMED_TITLE)
    wait_until(lambda: not owner.list_jobs(state="queued") and not owner.list_jobs(state="running"))
    assert [title for title, _ in list_confirmed_hums(owner)] == [HUMMED_TITLE]


def test_hum_only_song_is_labelled_and_its_deletion_is_reported(page, owner):
    form = {"files": {"audio": ("Mine.wav", synthesize_unknown_hum(8))}, "data": {"kind": "hum"}}
    job_id = owner.send_request("POST", "/v1/songs", **form)["id"]
    [added_song] = wait_until(lambda: owner.send_request("GET", f"/v1/jobs/{job_id}?wait=10")["result"])[
        "results"
    ]
    search_file(page, synthesize_unknown_hum(), "Found it")
    expect(page.locator(".legend.melody").first).to_have_text("A stored hum")
    with owner.suspend_ingestion():
        click_button(page, CONFIRM_LABEL)
        expect(locate_notice(page)).to_contain_text("waits its turn")
        owner.send_request("DELETE", f"/v1/songs/{added_song['id']}")
    expect(locate_notice(page)).to_contain_text("no longer in the library. Search again")
    click_button(page, "Play from")
    expect(page.get_by_role("alert")).to_contain_text("no longer in the library. Search again")


@pytest.fixture
def proxy(page, owner, hum_file):
    """A lossy proxy through which the page has already matched `hum_file`."""
    with lossy_proxy(owner.stack.settings.port) as proxy:
        page.goto(f"{proxy.url}/#token={owner.stack.token}")
        expect(page.locator("#record")).to_be_visible()
        search_file(page, hum_file.read_bytes(), "Found it")
        yield proxy


@pytest.mark.parametrize("button_labels", [[DECLINE_LABEL], ["Try again", "Undo"]])
def test_hum_can_be_rolled_back_after_a_lost_response(page, owner, proxy, button_labels):
    job_count = len(owner.list_jobs())
    proxy.drop_response("POST /v1/songs/", "answer 502")
    click_button(page, CONFIRM_LABEL)
    expect(locate_notice(page)).to_contain_text("answer was lost")
    wait_until(lambda: list_confirmed_hums(owner))
    for label in button_labels:
        click_button(page, label)
    expect(locate_notice(page)).to_contain_text("is not kept")
    assert not list_confirmed_hums(owner)
    assert len(owner.list_jobs()) == job_count + 1


def test_declining_an_undelivered_hum_stores_nothing(page, owner, hum_file):
    search_file(page, hum_file.read_bytes(), "Found it")
    page.route("**/hums", lambda route: route.abort(), times=1)
    page.route("**/v1/jobs/*", lambda route: route.continue_(method="GET"))  # Disables job cancellation.
    click_button(page, CONFIRM_LABEL)
    click_button(page, DECLINE_LABEL)
    expect(locate_notice(page)).to_contain_text("is not kept")
    assert owner.list_jobs()[0]["state"] == "failed"
    assert not list_confirmed_hums(owner)


@pytest.mark.parametrize("failure_mode", ["hang up", "answer 502"])
def test_undo_with_a_lost_response_does_not_resend_the_hum(page, owner, proxy, failure_mode):
    job_count = len(owner.list_jobs())
    with owner.suspend_ingestion():
        click_button(page, CONFIRM_LABEL)
        expect(locate_notice(page)).to_contain_text("waits its turn")
        proxy.drop_response("DELETE /v1/jobs/", failure_mode)
        click_button(page, "Undo")
        if failure_mode == "answer 502":
            expect(locate_notice(page)).to_contain_text("may be kept")
            click_button(page, "Try again")
        expect(locate_notice(page)).to_contain_text("is not kept")
    assert [job["state"] for job in owner.list_jobs()[: -job_count or None]] == ["canceled"]


def test_result_and_undo_button_survive_failed_searches(page, owner, hum_file, microphone_file):
    microphone_file.write_bytes(SILENT_WAV)
    search_file(page, hum_file.read_bytes(), "Found it")
    click_button(page, CONFIRM_LABEL)
    expect(locate_notice(page)).to_contain_text("Your hum is kept")
    for content, expected_error in ((b"no sound", "cannot be used"), (SILENT_WAV, "No melody")):
        search_file(page, content)
        expect(page.get_by_role("alert")).to_contain_text(expected_error)
        expect(locate_notice(page)).to_contain_text("Your hum is kept")
    click_button(page, "Record a hum")
    click_button(page, "Stop and search")
    expect(page.get_by_role("heading", name="Found it")).to_be_visible()
    locate_notice(page).get_by_role("button", name="Undo").click()
    expect(locate_notice(page)).to_contain_text("is not kept")
    assert not list_confirmed_hums(owner)
