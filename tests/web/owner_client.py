"""An API client with the write token, and ring tone files, for tests that change the shared library."""

import os
import random
import signal
from contextlib import contextmanager

import requests
from playwright.sync_api import expect
from services.stack import wait_until


def build_ringtone(title):
    """Return an RTTTL ring tone of 40 random notes, seeded by `title`."""
    choose_random = random.Random(title).choice
    notes = ",".join(choose_random("448") + choose_random("cdefgab") for _ in range(40))
    return f"{title}:d=4,o=5,b=120:{notes}\n".encode()


def build_tune_file(title, content=None):
    """Return a Playwright file payload with `content`, or by default the ring tone for `title`."""
    return {"name": f"{title}.rtttl", "mimeType": "text/plain", "buffer": content or build_ringtone(title)}


class OwnerClient:
    """A context manager that, on exit, deletes every song added since its entry."""

    def __init__(self, stack):
        self.stack = stack

    def __enter__(self):
        self._initial_song_ids = {song["id"] for song in self.list_songs()}
        return self

    def __exit__(self, *_):
        wait_until(lambda: not self.list_jobs(state="queued") and not self.list_jobs(state="running"))
        for song_id in {song["id"] for song in self.list_songs()} - self._initial_song_ids:
            self.send_request("DELETE", f"/v1/songs/{song_id}")

    def send_request(self, method, path, **options):
        response = requests.request(
            method, self.stack.url + path, headers=self.stack.auth, timeout=40, **options
        )
        assert response.ok, response.text
        return response.json()

    def list_songs(self, filter_text=""):
        return self.send_request("GET", "/v1/songs", params={"filter": filter_text, "limit": 1000})["songs"]

    def list_jobs(self, **filters):
        return self.send_request("GET", "/v1/jobs", params=filters | {"limit": 1000})["jobs"]

    def add_songs(self, *titles):
        """Upload one file with a ring tone for each of `titles`, named after the first. Return the ids."""
        files = {"audio": (f"{titles[0]}.rtttl", b"".join(map(build_ringtone, titles)))}
        job_id = self.send_request("POST", "/v1/songs", files=files)["id"]
        result = wait_until(lambda: self.send_request("GET", f"/v1/jobs/{job_id}?wait=10")["result"])
        return [song["id"] for song in result["results"]]

    def open_library(self, page, url=None):
        page.goto(f"{url or self.stack.url}/#token={self.stack.token}")
        page.get_by_role("link", name="Library").click()
        expect(page.locator(".song").first).to_be_visible()

    @contextmanager
    def suspend_ingestion(self):
        """Stop the ingestion workers with SIGSTOP for the duration of the context."""
        process_group_id = os.getpgid(self.stack.get_pid("ingestion"))
        os.killpg(process_group_id, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(process_group_id, signal.SIGCONT)
