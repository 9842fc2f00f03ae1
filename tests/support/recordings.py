"""Short synthetic recordings, and the file operations that a sync must handle."""

import itertools
import os
import random
from collections import Counter
from functools import cache

import mutagen
import numpy as np

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.melody.line import Notes
from support.audio_files import encode_audio

RECORDING_DURATION_S = 6
FORMAT_BY_SUFFIX = {
    "mp3": ("mp3", "libmp3lame"),
    "flac": ("flac", "flac"),
    "opus": ("ogg", "libopus"),
    "m4a": ("ipod", "aac"),
    "wav": ("wav", "pcm_s16le"),
}
_mtimes_s = itertools.count(1_700_000_000)


def generate_notes(seed):
    """Return 200 random legato notes in A minor."""
    choose_random = random.Random(seed).choice
    durations_s = np.array([choose_random([0.25, 0.25, 0.5]) for _ in range(200)], np.float32)
    pitch = np.array([choose_random([57, 59, 60, 62, 64, 65, 67, 69]) for _ in durations_s], np.float32)
    return Notes(durations_s.cumsum() - durations_s, durations_s.cumsum(), pitch)


@cache
def synthesize_recording(seed, seconds=RECORDING_DURATION_S):
    """Return the first `seconds` of the melody of `seed` as 16 kHz mono samples."""
    return synthesize_hum(generate_notes(seed), seconds=seconds, seed=seed)


@cache
def encode_recording(seed, suffix):
    """Return the recording of `seed` as the bytes of a file in the format that `suffix` names."""
    return encode_audio(synthesize_recording(seed), 16000, *FORMAT_BY_SUFFIX[suffix], bit_rate=32000)


@cache
def encode_hum(seed):
    """Return a WAV query that matches the recording of `seed`."""
    return encode_wav(synthesize_hum(generate_notes(seed), seconds=5.5, transpose=-7, seed=99), 16000)


def touch_file(path):
    """Give `path` a later mtime than any earlier call did, whatever the file system's resolution."""
    mtime_s = next(_mtimes_s)
    os.utime(path, (mtime_s, mtime_s))
    return path


def retag_file(path, **tags):
    """Write `tags` to the audio file at `path`, and return `path`."""
    file = mutagen.File(path, easy=True)
    file.update(tags)
    file.save()
    return touch_file(path)


def move_file(path, destination):
    """Move `path` to `destination`, creating its parent directories, and return `destination`."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    return path.replace(destination)


def count_statuses(report):
    """Return the number of entries of a sync `report` by status, without zero counts."""
    return dict(Counter(change.status for change in report.changes) + Counter(unchanged=report.unchanged))


class MusicDirectory:
    """A directory at `path`, created by the first write, whose files have increasing mtimes."""

    def __init__(self, path):
        self.path = path

    def write_file(self, relative_path, content):
        """Write `content` (bytes, or text as UTF-8), and return the file's path."""
        path = self.path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return touch_file(path)

    def write_recording(self, seed, relative_path, **tags):
        """Write the recording of `seed` in the format of the path's suffix, and return the file's path."""
        path = self.write_file(relative_path, encode_recording(seed, relative_path.rpartition(".")[2]))
        return retag_file(path, **tags) if tags else path
