"""The library view's list of songs, in real Chromium and through the real stack."""

import pytest
from playwright.sync_api import expect
from services.lossy_proxy import lossy_proxy

from web.owner_client import OwnerClient, build_tune_file

HTML_TITLE = '<img src=x onerror="document.title=1"><b>Bold'
EXPOSE_AUDIO_SCRIPT = "window.Audio = class extends Audio { constructor() { super(); window.audio = this; } }"


@pytest.fixture
def owner(stack, page):
    page.on("dialog", lambda dialog: dialog.accept())
    with OwnerClient(stack) as client:
        yield client


def locate_titles(page):
    return page.locator(".song .title")


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def filter_songs(page, filter_text, expected_count=1):
    page.fill("#filter", filter_text)
    expect(locate_titles(page)).to_have_count(expected_count)


def add_merged_song(owner, *song_titles):
    """Add a song for each of `song_titles`, merge them into the first, and return its id."""
    first_id, *other_ids = (owner.add_songs(title)[0] for title in song_titles)
    owner.send_request("POST", f"/v1/songs/{first_id}/merge", json={"ids": other_ids})
    return first_id


def test_library_requires_the_write_token(page, stack):
    page.goto(f"{stack.url}/#token={stack.settings.search_token}")
    page.get_by_role("link", name="Library").click()
    page.fill("#token", "wrong")
    page.press("#token", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not accept")
    expect(page.locator("#library")).to_be_hidden()
    page.fill("#token", stack.token)
    page.press("#token", "Enter")
    expect(page.locator("#songs")).to_contain_text("Ode to Joy")
    click_button(page, "Forget the token")
    expect(page.locator("#sign-in")).to_be_visible()


def test_list_stays_complete_through_renames_removals_and_uploads(page, owner):
    def assert_first_songs_listed(count):
        songs = owner.list_songs()
        expect(locate_titles(page)).to_have_text([song["title"] for song in songs[:count]])
        expect(page.locator("#library-status")).to_have_text(f"{count} of {len(songs)} songs")

    song_ids = owner.add_songs(*(f"Aa {number:03}" for number in range(80)))
    owner.open_library(page)
    assert_first_songs_listed(50)
    click_button(page, "Rename: Aa 000")
    page.get_by_role("textbox", name="Title").fill("Aa 070 again")
    click_button(page, "Save")
    expect(locate_titles(page).first).to_have_text("Aa 070 again")
    owner.send_request("DELETE", f"/v1/songs/{song_ids[1]}")
    click_button(page, "Show more")
    assert_first_songs_listed(100)

    last_title = locate_titles(page).last.text_content()
    page.locator(".rename").last.click()
    page.get_by_role("textbox", name="Title").fill("Half typed")
    page.set_input_files("#song-files", build_tune_file("A new one"))
    expect(locate_titles(page).filter(has_text="A new one")).to_be_visible()
    expect(locate_titles(page).last).to_have_text(last_title)
    expect(page.get_by_role("textbox", name="Title")).to_have_value("Half typed")
    expect(page.get_by_role("textbox", name="Title")).to_be_focused()
    click_button(page, "Cancel")
    click_button(page, "Show more")
    expect(page.locator("#library-status")).to_have_text(f"{len(owner.list_songs())} songs")
    expect(page.locator("#more-songs")).to_be_hidden()


def test_saving_one_field_preserves_a_concurrent_edit_of_the_other(page, owner):
    [song_id] = owner.add_songs("Older")
    owner.open_library(page)
    filter_songs(page, "older")
    click_button(page, "Rename")
    owner.send_request("PATCH", f"/v1/songs/{song_id}", json={"title": HTML_TITLE})
    page.get_by_role("textbox", name="Artist").fill("<i>Me")
    click_button(page, "Save")
    expect(locate_titles(page)).to_have_text([HTML_TITLE])
    expect(page.locator(".song .details")).to_contain_text("<i>Me")
    expect(page.locator("main img, main b, main i")).to_have_count(0)


def test_renaming_a_deleted_song_shows_an_error(page, owner):
    [song_id] = owner.add_songs("Older")
    owner.open_library(page)
    filter_songs(page, "older")
    click_button(page, "Rename")
    owner.send_request("DELETE", f"/v1/songs/{song_id}")
    page.get_by_role("textbox", name="Artist").fill("Too late")
    click_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("no longer in the library")
    expect(locate_titles(page)).to_have_count(0)


def test_removing_a_song_stops_only_its_playback(page, owner):
    owner.add_songs("Loud one", "Loud two")
    page.add_init_script(EXPOSE_AUDIO_SCRIPT)
    owner.open_library(page)
    filter_songs(page, "loud", 2)
    click_button(page, "Melody: Loud one")
    expect(page.locator("#playback-notice")).to_contain_text("tone")
    click_button(page, "Remove: Loud two")
    expect(page.locator("#library-status")).to_have_text("Removed “Loud two”. 1 song")
    assert not page.evaluate("audio.paused")
    click_button(page, "Remove: Loud one")
    expect(locate_titles(page)).to_have_count(0)
    assert page.evaluate("audio.paused")


def test_reference_can_be_played_removed_and_split_off(page, owner):
    song_id = add_merged_song(owner, "Trio", "Second", "Third", "Fourth")
    names = page.locator(".references .name")
    owner.open_library(page)
    filter_songs(page, "trio")
    click_button(page, "4 references")
    expect(names).to_have_text(["Trio.rtttl", "Second.rtttl", "Third.rtttl", "Fourth.rtttl"])
    with page.expect_response("**/clip?reference=3") as clip:
        click_button(page, "Play: reference 3")
    assert clip.value.ok

    owner.send_request("DELETE", f"/v1/songs/{song_id}/references/2", params={"reference_count": 4})
    click_button(page, "Remove: reference 3, Third")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    expect(names).to_have_text(["Trio.rtttl", "Third.rtttl", "Fourth.rtttl"])
    click_button(page, "Remove: reference 2, Third")
    expect(names).to_have_text(["Trio.rtttl", "Fourth.rtttl"])
    click_button(page, "Split off: reference 2")
    expect(page.locator("#library-status")).to_contain_text("Split off as “Fourth”.")
    expect(page.locator(".references button:visible")).to_have_text(["Play"])
    assert [song["reference_count"] for song in owner.list_songs("fourth")] == [1]


def test_lost_response_reports_the_actual_or_an_unknown_outcome(page, owner):
    add_merged_song(owner, "Lost a", "Second", "Third")
    owner.add_songs("Lost b", "Lost c")
    alert = page.get_by_role("alert")
    with lossy_proxy(owner.stack.settings.port) as proxy:
        owner.open_library(page, proxy.url)
        filter_songs(page, "lost", 3)
        click_button(page, "3 references")
        proxy.drop_response("DELETE", "resend")
        click_button(page, "Remove: reference 2")
        expect(page.locator("#library-status")).to_contain_text("Removed a reference")
        expect(page.locator(".references .name")).to_have_text(["Lost a.rtttl", "Third.rtttl"])
        proxy.drop_response("DELETE", "resend")
        click_button(page, "Remove: Lost a")
        expect(page.locator("#library-status")).to_have_text("Removed “Lost a”. 2 songs")
        expect(alert).to_be_empty()
        for title, failure_mode in (("Lost b", "answer 502"), ("Lost c", "hang up")):
            proxy.drop_response("DELETE", failure_mode, times=10)  # Chromium may resend the request.
            click_button(page, f"Remove: {title}")
            expect(alert).to_contain_text("not known whether this was done")
        expect(locate_titles(page)).to_have_count(0)


def test_large_font_causes_no_horizontal_overflow(page, owner):
    long_title = "Supercalifragilistic" * 3
    add_merged_song(owner, long_title, "Second")
    owner.open_library(page)
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    page.set_input_files("#song-files", build_tune_file(long_title, b"no tune"))
    click_button(page, f"2 references: {long_title}")
    page.locator(".rename").first.click()
    expect(page.locator("#failed-files")).to_contain_text(long_title)
    expect(page.locator(".references li")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
