import os
import pwd
from pathlib import Path

import pytest
from playwright.sync_api import expect
from services.stack import ServerStack

from humdex.demo.hum import synthesize_demo_hum
from web.chromium_launcher import PHONE_VIEWPORT, launch_chromium

expect.set_options(timeout=15_000)


@pytest.fixture(scope="package")
def stack(private_environment, tmp_path_factory):
    process_counts = {"api_processes": 1, "ingestion_processes": 1, "query_processes": 1}
    with ServerStack(tmp_path_factory.mktemp("web"), demo=True, **process_counts) as running_stack:
        yield running_stack


@pytest.fixture(scope="package")
def hum_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("microphone") / "hum.wav"
    path.write_bytes(synthesize_demo_hum("Ode to Joy", transpose=-22.4, tempo_ratio=1.1)[1])
    return path


@pytest.fixture(scope="package")
def microphone_file(hum_file):
    """The fake microphone's WAV file. `page` resets it to `hum_file`, and a test may overwrite it."""
    return hum_file.with_name("microphone.wav")


@pytest.fixture(scope="package")
def browser(microphone_file):
    with pytest.MonkeyPatch.context() as patch:
        # Playwright's bundled browser is under the real home directory.
        patch.setenv("HOME", str(Path(pwd.getpwuid(os.getuid()).pw_dir)))
        with launch_chromium(microphone_file) as running_browser:
            patch.undo()
            yield running_browser


@pytest.fixture
def page(browser, microphone_file, hum_file):
    """A new page. An uncaught script error or a Content Security Policy violation fails the test."""
    microphone_file.write_bytes(hum_file.read_bytes())
    page_errors = []
    with browser.new_context(
        viewport=PHONE_VIEWPORT, permissions=["microphone"], ignore_https_errors=True
    ) as context:
        browser_page = context.new_page()
        browser_page.set_default_timeout(15_000)
        browser_page.on("pageerror", page_errors.append)
        browser_page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and page_errors.append(message.text),
        )
        yield browser_page
    assert not page_errors
