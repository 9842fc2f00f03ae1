"""Humming, uploading and playing in real Firefox, with a private PulseAudio as microphone and speakers."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from services.stack import wait_until

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.ingest.tunes import read_tunes
from web.owner_client import OwnerClient, build_ringtone

RATE_HZ = 16000
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], f"{sys.prefix}/firefox/bin"])
REQUIRED_PROGRAMS = "firefox-esr", "geckodriver", "pulseaudio", "pacat"
MISSING_PROGRAMS = [name for name in REQUIRED_PROGRAMS if not shutil.which(name, path=SEARCH_PATH)]
PREFERENCES = {
    "media.navigator.permission.disabled": True,
    "media.navigator.streams.fake": False,
    # Blocks requests to Mozilla's services. The page is loaded by IP address, so it needs no DNS.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
}


class SoundServer:
    """A PulseAudio daemon whose microphone source monitors the null sink `room`."""

    def __init__(self, runtime_directory):
        self._socket = Path(runtime_directory) / "socket"
        pulse_environment = {
            "HOME": runtime_directory,
            "PULSE_RUNTIME_PATH": runtime_directory,
            "PULSE_SERVER": f"unix:{self._socket}",
        }
        # Without a display or D-Bus, neither program connects to the desktop's instance.
        self.environment = pulse_environment | {
            "PATH": SEARCH_PATH,
            "DISPLAY": "",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        }

    @contextmanager
    def _run_process(self, *command, **options):
        with subprocess.Popen(command, env=self.environment, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def run_daemon(self):
        modules = (
            "null-sink sink_name=speakers norewinds=1",
            "null-sink sink_name=room norewinds=1",
            "remap-source source_name=microphone master=room.monitor",
            f"native-protocol-unix auth-anonymous=1 socket={self._socket}",
        )
        module_flags = (f"--load=module-{module}" for module in modules)
        with self._run_process("pulseaudio", "-n", "--exit-idle-time=-1", "--disable-shm", *module_flags):
            wait_until(self._socket.exists)
            yield

    def play_into_microphone(self, wav_file):
        return self._run_process("pacat", "--device=room", "--file-format", wav_file)

    def measure_speaker_peak(self):
        """Return the peak amplitude of the next 0.1 s of speaker output, from 0 to 1."""
        format_flags = f"--rate={RATE_HZ}", "--channels=1", "--format=float32le", "--latency-msec=50"
        command = "pacat", "--record", "--device=speakers.monitor", *format_flags
        with self._run_process(*command, stdout=subprocess.PIPE) as recorder:
            return np.abs(np.frombuffer(recorder.stdout.read(4 * RATE_HZ // 10), "<f4")).max()


@pytest.fixture(scope="module")
def sound_server():
    if MISSING_PROGRAMS:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"Not installed: {MISSING_PROGRAMS}. See `make test`."
        )
    # In pytest's temporary directories, the socket path can exceed the length limit.
    with TemporaryDirectory() as runtime_directory, (server := SoundServer(runtime_directory)).run_daemon():
        yield server


@pytest.fixture(scope="module")
def firefox(sound_server):
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("--headless")
    options.preferences.update(PREFERENCES)
    service = webdriver.FirefoxService(
        shutil.which("geckodriver", path=SEARCH_PATH), env=sound_server.environment
    )
    with webdriver.Firefox(options, service) as driver:
        yield driver


def wait_for_element(firefox, selector, text=""):
    """Return the first element matching `selector` once it is visible and contains `text`."""

    def find_visible_element(_):
        element = firefox.find_element(By.CSS_SELECTOR, selector)
        return element.is_displayed() and text in element.text and element

    waiter = WebDriverWait(firefox, 40, 0.05, [StaleElementReferenceException])
    return waiter.until(find_visible_element, f"No {selector} shows {text!r}.")


def assert_button_toggles_playback(button, sound_server):
    assert sound_server.measure_speaker_peak() == 0
    button.click()
    wait_until(lambda: sound_server.measure_speaker_peak() > 0.05, 15)
    button.click()
    wait_until(lambda: sound_server.measure_speaker_peak() == 0, 3)  # The timeout is shorter than the clip.


def test_live_search_finds_a_hum_and_plays_its_song(firefox, stack, sound_server, music_directory):
    tune = read_tunes(TUNES_PATH, None)[0]
    # The hum lasts 20 s, because Firefox drops samples on a busy machine and the match can be late.
    hum = synthesize_hum(tune.lines[0].melody, seconds=20, transpose=-20, tempo_ratio=1.1, rate_hz=RATE_HZ)
    hum_file = music_directory.write_file("hum.wav", encode_wav(hum, RATE_HZ))
    firefox.get(f"{stack.url}/#token={stack.settings.search_token}")
    wait_for_element(firefox, "#record").click()
    wait_for_element(firefox, "#status", "Hum now")
    with sound_server.play_into_microphone(hum_file):
        wait_for_element(firefox, "#result-heading", "Found it")
    assert wait_for_element(firefox, ".match .title").text == tune.title
    assert_button_toggles_playback(
        wait_for_element(firefox, "#search:not(.input-blocked) .match .play"), sound_server
    )
    assert not firefox.find_element(By.ID, "error-message").text


def test_uploaded_recording_is_added_and_plays(firefox, stack, sound_server, music_directory):
    files = [
        music_directory.write_recording(1, "a.flac", title="Aa fox"),
        music_directory.write_file("b.txt", build_ringtone("Fox's tone")),
    ]
    files += [
        music_directory.write_file("broken.mp3", "no sound"),
        music_directory.write_file("cover.jpg", "A picture"),
    ]
    with OwnerClient(stack):
        firefox.get(f"{stack.url}/#token={stack.token}")
        wait_for_element(firefox, "nav [href='#library']").click()
        wait_for_element(firefox, ".song")
        firefox.find_element(By.ID, "song-files").send_keys("\n".join(map(str, files)))
        wait_for_element(firefox, "#clear-upload")
        firefox.refresh()
        assert wait_for_element(firefox, "#upload-summary").text == "2 added, 1 failed"
        wait_for_element(firefox, "[aria-label='1 reference: Aa fox']").click()
        assert_button_toggles_playback(wait_for_element(firefox, ".references .play"), sound_server)
        assert not firefox.find_element(By.ID, "error-message").text
