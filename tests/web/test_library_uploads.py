"""Adding files and directories on the page, in real Chromium and through the real stack."""

import pytest
from playwright.sync_api import expect
from services.lossy_proxy import lossy_proxy
from support.tunebook_checks import build_abc_tune

from web.owner_client import OwnerClient, build_ringtone, build_tune_file

CUE_SHEET = """PERFORMER "Les Fées"
FILE "disc.wav" WAVE
  TRACK 01 AUDIO
    TITLE "Été"
    INDEX 01 00:00:00
  TRACK 02 AUDIO
    TITLE "Hiver"
    INDEX 01 00:03:00
"""


@pytest.fixture
def owner(stack, page):
    page.on("dialog", lambda dialog: dialog.accept())
    with OwnerClient(stack) as client:
        yield client


def locate_summary(page):
    return page.locator("#upload-summary")


def drop_paths(page, *paths):
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": event_type, "x": 150, "y": 150, "data": data})


def pick_directory(page, directory):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a folder").click()
    chooser.value.set_files(directory)


def record_upload_keys(page):
    """Return a list that receives the idempotency key of each later upload request."""
    keys = []
    page.on(
        "request",
        lambda request: request.url.endswith("/v1/songs") and keys.append(request.headers["idempotency-key"]),
    )
    return keys


def test_tunebook_with_a_preface_is_found_among_many_long_texts(page, owner, music_directory):
    preface = "These tunes were collected over many long winters.\n" * 1000
    for number in range(150):
        music_directory.write_file(f"Books/letter {number}.txt", preface * 2)
    music_directory.write_file("Books/session.txt", f"{preface}\n{build_abc_tune(1, 'Prefaced')}")
    owner.open_library(page)
    drop_paths(page, music_directory.path / "Books")
    expect(locate_summary(page)).to_have_text("1 added", timeout=60_000)
    expect(page.locator("#upload-note")).to_contain_text("Passed over 150 files")


@pytest.mark.parametrize("select_directory", [drop_paths, pick_directory])
def test_only_the_music_in_a_directory_is_uploaded(page, owner, music_directory, select_directory):
    music_directory.write_recording(1, "Seasons/disc.flac")
    music_directory.write_file("Seasons/disc.cue", CUE_SHEET.encode("cp1252"))
    music_directory.write_file("Seasons/Extras/phone.txt", build_ringtone("<i>Phone"))
    music_directory.write_file("Seasons/Extras/broken.mp3", "no sound")
    music_directory.write_file("Seasons/.Trash/old.rtttl", build_ringtone("Binned"))
    for name in ("list.m3u", "notes.txt", "._disc.flac", *(f"Extras/{index}.jpg" for index in range(120))):
        music_directory.write_file(f"Seasons/{name}", "Thanks to all")
    owner.open_library(page)
    select_directory(page, music_directory.path / "Seasons")
    expect(locate_summary(page)).to_have_text("2 added, 1 failed", timeout=60_000)
    expect(page.locator("#failed-files .name")).to_have_text(["Seasons/Extras/broken.mp3"])
    expect(page.locator("#upload-note")).to_contain_text("Passed over 124 files")
    page.get_by_text("2 other files").click()
    expect(page.locator("#other-files li").last).to_contain_text("Added as “<i>Phone”")
    assert [song["title"] for song in owner.list_songs("seasons")] == ["<i>Phone", "Été", "Hiver"]


def test_skipped_music_is_listed_with_a_reason(page, owner, music_directory):
    music_directory.write_file("Scores/waltz.mscz", "A MuseScore file")
    music_directory.write_file("Scores/cover.jpg", "A picture")
    music_directory.write_file("Scores/phone.rtttl", build_ringtone("Phone"))
    owner.open_library(page)
    drop_paths(page, music_directory.path / "Scores")
    expect(locate_summary(page)).to_have_text("1 added, 1 left out")
    expect(page.locator("#failed-files .name")).to_have_text(["Scores/waltz.mscz"])
    expect(page.locator("#failed-files .state")).to_contain_text("Export the score")
    expect(page.locator("#upload-note")).to_contain_text("Passed over 1 file ")


def test_cue_sheet_is_reported_only_if_no_batch_uses_it(page, owner, music_directory):
    music_directory.write_recording(1, "Seasons/disc.flac")
    music_directory.write_file("Seasons/disc.cue", CUE_SHEET)
    music_directory.write_file("Seasons/orphan.cue", CUE_SHEET.replace("disc.wav", "missing.wav"))
    for number in range(40):  # Their 64 KiB prefixes exceed the size of one request.
        music_directory.write_file(f"Seasons/letter {number}.txt", "Thanks to all\n" * 5000)
    owner.open_library(page)
    drop_paths(page, music_directory.path / "Seasons")
    expect(locate_summary(page)).to_have_text("1 added, 1 left out", timeout=60_000)
    expect(page.locator("#failed-files .name")).to_have_text(["Seasons/orphan.cue"])


def test_selection_without_music_is_reported(page, owner, music_directory):
    cover = music_directory.write_file("Scans/cover.jpg", "A picture")
    owner.open_library(page)
    drop_paths(page, cover.parent)
    expect(page.get_by_role("alert")).to_contain_text("No music was found")
    drop_paths(page, cover)
    expect(page.locator("#failed-files")).to_contain_text("cannot be used")
    drop_paths(page, cover, music_directory.write_file("Scans/tune.rtttl", build_ringtone("Beside")))
    expect(locate_summary(page)).to_have_text("1 added")


def test_summary_survives_a_reload_and_is_shown_in_another_tab(page, owner):
    files = [build_tune_file(f"Many {number}", b"no tune" * (number in (7, 25))) for number in range(30)]
    owner.open_library(page)
    with owner.suspend_ingestion():
        page.set_input_files("#song-files", files)
        expect(locate_summary(page)).to_have_text("30 to go")
        expect(page.locator("#stop-sending")).to_be_hidden()
        page.reload()
        owner.open_library(other_page := page.context.new_page())
        for tab in (page, other_page):
            expect(locate_summary(tab)).to_have_text("30 to go")
    for tab in (page, other_page):
        expect(locate_summary(tab)).to_have_text("28 added, 2 failed", timeout=60_000)
    page.reload()
    expect(locate_summary(page)).to_have_text("28 added, 2 failed")
    expect(page.locator("#upload li:visible .name")).to_have_text(["Many 7.rtttl", "Many 25.rtttl"])
    page.get_by_role("button", name="Clear").click()
    page.reload()
    expect(page.locator(".song").first).to_be_visible()
    expect(page.locator("#upload")).to_be_hidden()


def test_upload_resumes_after_an_outage(page, owner):
    def go_offline(route):
        page.context.set_offline(True)
        route.abort()

    owner.open_library(page)
    page.route("**/v1/songs", go_offline, times=1)
    page.set_input_files("#song-files", [build_tune_file(f"Delayed {number}") for number in range(3)])
    for _ in range(2):
        page.wait_for_event("requestfailed", lambda request: "key=" in request.url)
    expect(page.locator("#upload-wait-reason")).to_contain_text("Waiting for the server")
    expect(locate_summary(page)).to_have_text("3 to go")
    page.context.set_offline(False)
    expect(locate_summary(page)).to_have_text("3 added")
    expect(page.locator("#upload-wait-reason")).to_be_empty()


def test_lost_response_creates_no_duplicate_upload(page, owner):
    with lossy_proxy(owner.stack.settings.port) as proxy:
        owner.open_library(page, proxy.url)
        job_count, upload_keys = len(owner.list_jobs()), record_upload_keys(page)
        for failure_mode in ("hang up", "answer 502", "resend"):
            proxy.drop_response("POST /v1/songs", failure_mode, times=10)  # Chromium may resend the request.
            page.set_input_files("#song-files", build_tune_file(failure_mode))
            expect(song_titles := page.locator(".song .title", has_text=failure_mode)).to_have_count(1)
            expect(locate_summary(page)).to_have_text("1 added")
            assert song_titles.text_content() == failure_mode
    assert len(upload_keys) == len(owner.list_jobs()) - job_count == 3


def test_interrupted_upload_sends_only_the_remaining_files(page, owner):
    def forward_first_two_uploads(route):
        if len(upload_keys) == 1:
            route.continue_()
        elif len(upload_keys) == 2:  # The page receives no response to the second upload.
            route.fetch()

    files = [build_tune_file(f"Cut {number}") for number in range(4)]
    owner.open_library(page)
    upload_keys = record_upload_keys(page)
    page.route("**/v1/songs", forward_first_two_uploads)
    page.set_input_files("#song-files", files)
    expect(locate_summary(page)).to_have_text("1 added, 3 to go")
    page.reload()
    expect(locate_summary(page)).to_have_text("2 added, 2 not sent")
    expect(page.locator("#upload-note")).to_contain_text("Choose the same files")

    page.set_input_files("#song-files", files)
    expect(page.locator("#upload-note")).to_contain_text("Sending Cut 2")
    page.get_by_role("button", name="Stop sending").click()
    expect(locate_summary(page)).to_have_text("2 added, 2 not sent")
    page.unroute("**/v1/songs")
    page.get_by_role("button", name="Send the rest").click()
    expect(locate_summary(page)).to_have_text("4 added")
    assert [upload_keys.count(key) for key in upload_keys[:2]] == [1, 1]


def test_failing_file_does_not_block_other_files(page, owner, music_directory):
    def reject_two_uploads(route):
        if b"Aborted" in (body := route.request.post_data_buffer):
            deleted_path.unlink(missing_ok=True)
            route.abort()
        elif b"Big" in body:
            route.fulfill(status=413)
        else:
            route.continue_()

    paths = [
        music_directory.write_file(f"{title}.rtttl", build_ringtone(title))
        for title in ("Aborted", "Big", "Deleted", "Valid")
    ]
    deleted_path = paths[2]
    owner.open_library(page)
    page.route("**/v1/songs", reject_two_uploads)
    page.set_input_files("#song-files", paths)
    expect(locate_summary(page)).to_have_text("1 added, 2 failed, 1 not sent")
    expect(page.locator("#failed-files .state")).to_contain_text(
        ["over the limit", "cannot read", "Not sent"]
    )


@pytest.mark.parametrize("rejected_route", ["**/v1/songs", "**/v1/jobs/*?wait=*"])
def test_upload_waits_and_reports_a_full_disk(page, owner, rejected_route):
    error_body = {"error": {"code": "disk_full", "message": "The disk is full."}}
    owner.open_library(page)
    page.route(rejected_route, lambda route: route.fulfill(status=507, json=error_body))
    with owner.suspend_ingestion():
        page.set_input_files("#song-files", build_tune_file("Queued"))
        expect(page.locator("#upload-wait-reason")).to_contain_text("disk is full")
    page.unroute(rejected_route)
    expect(locate_summary(page)).to_have_text("1 added")


def test_rejected_file_shows_the_reason_and_can_be_resent(page, owner):
    error_body = {"error": {"code": "library_error", "message": "The folder is not writable."}}
    owner.open_library(page)
    page.route("**/v1/songs", lambda route: route.fulfill(status=500, json=error_body), times=3)
    page.set_input_files("#song-files", build_tune_file("Refused"))
    expect(page.locator("#upload-wait-reason")).to_contain_text("not writable")
    expect(page.locator("#failed-files .state")).to_have_text("Not sent. The folder is not writable.")
    page.get_by_role("button", name="Send the rest").click()
    expect(locate_summary(page)).to_have_text("1 added")


def test_failed_file_can_be_reselected_while_another_is_unsent(page, owner):
    files = [build_tune_file("Canceled"), build_tune_file("Held back")]
    owner.open_library(page)
    page.route("**/v1/songs", lambda route: b"Held" in route.request.post_data_buffer or route.continue_())
    with owner.suspend_ingestion():
        page.set_input_files("#song-files", files)
        expect(page.locator("#upload-note")).to_contain_text("Sending Held back")
        page.get_by_role("button", name="Stop sending").click()
        owner.send_request("DELETE", f"/v1/jobs/{owner.list_jobs()[0]['id']}")
    expect(locate_summary(page)).to_have_text("1 failed, 1 not sent")
    expect(page.locator("#failed-files")).to_contain_text("Choose it again")
    page.set_input_files("#song-files", files[0])
    expect(locate_summary(page)).to_have_text("1 added, 1 not sent")
