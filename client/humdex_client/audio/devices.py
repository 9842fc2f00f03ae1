"""Loading PortAudio, and listing and selecting input devices."""

from dataclasses import dataclass
from types import ModuleType
from typing import Literal

from humdex.core.errors import HumdexError

_FILE_SEARCH_ADVICE = "You can also record with any app and run `humdex search FILE`."


class AudioDeviceError(HumdexError):
    """PortAudio or a device is unusable. The message gives the remedy."""


@dataclass(frozen=True)
class InputDevice:
    """A microphone. The fields are the output of `listen --list-devices --json`."""

    index: int
    name: str
    channel_count: int
    rate_hz: int
    is_default: bool

    def __str__(self) -> str:
        return f"{self.index}: {self.name}{' (default)' if self.is_default else ''}"


def import_sounddevice(activity: Literal["Recording", "Playing"] = "Recording") -> ModuleType:
    """Return the `sounddevice` module, or raise an AudioDeviceError that names `activity`."""
    advice = f" {_FILE_SEARCH_ADVICE}" if activity == "Recording" else ""
    try:
        import sounddevice
    except OSError as error:
        raise AudioDeviceError(
            f"{activity} needs the PortAudio library. Install it with `sudo apt install libportaudio2` "
            f"(Debian, Ubuntu) or `sudo dnf install portaudio` (Fedora).{advice}"
        ) from error
    except Exception as error:
        # The import initializes PortAudio, and PortAudioError is inaccessible until the import succeeds.
        raise AudioDeviceError(
            f"The audio system did not start: {error}. Check that it is running.{advice}"
        ) from error
    module: ModuleType = sounddevice
    return module


def list_input_devices() -> list[InputDevice]:
    sounddevice = import_sounddevice()
    return [
        InputDevice(
            index=device["index"],
            name="".join(filter(str.isprintable, device["name"])),
            channel_count=device["max_input_channels"],
            rate_hz=round(device["default_samplerate"]),
            is_default=device["index"] == sounddevice.default.device[0],
        )
        for device in sounddevice.query_devices()
        if device["max_input_channels"] > 0
    ]


def select_input_device(selector: str | None) -> InputDevice:
    """Return the device with the index, name or name substring `selector`, or the default if it is empty."""
    if not (devices := list_input_devices()):
        raise AudioDeviceError(f"No microphone was found. Connect one and try again. {_FILE_SEARCH_ADVICE}")
    if not (text := (selector or "").strip().casefold()):
        return max(devices, key=lambda device: device.is_default)
    if text.isdecimal():
        matches = [device for device in devices if device.index == int(text)]
    else:
        exact_matches = [device for device in devices if text == device.name.casefold()]
        matches = exact_matches or [device for device in devices if text in device.name.casefold()]
    # Windows lists a microphone once for each host API.
    if len({device.name for device in matches}) == 1:
        return matches[0]
    problem = "Several microphones match" if matches else "No microphone matches"
    choices = "".join(f"\n  {device}" for device in matches or devices)
    raise AudioDeviceError(f"{problem} {selector!r}. Give --device one of these numbers:{choices}")
