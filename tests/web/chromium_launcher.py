"""Launches Chromium with a WAV file as its microphone."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_ISOLATION_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
)
PHONE_VIEWPORT = {"width": 390, "height": 844}


@contextmanager
def launch_chromium(microphone_wav):
    """Yield a browser that plays `microphone_wav` from its start at each recording.

    A browser context must still be granted the microphone permission.
    """
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
    microphone_flags = (
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone_wav}",
    )
    with sync_playwright() as playwright:
        launch_options = {"executable_path": executable_path} if executable_path else {"channel": "chromium"}
        yield playwright.chromium.launch(
            args=[*_ISOLATION_FLAGS, *microphone_flags, "--deny-permission-prompts"], **launch_options
        )
