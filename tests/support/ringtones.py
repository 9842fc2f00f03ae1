"""Seeded random RTTTL ring tones, which are the cheapest files to import, and hums of them."""

import random
from functools import cache

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.notation.reader import parse_notation
from support.recordings import MusicDirectory


def generate_ringtone(seed, title="", note_count=40):
    """Return one line of RTTTL. A larger `note_count` extends the same melody."""
    choose_random = random.Random(seed).choice
    notes = ",".join(choose_random("4488") + choose_random("cdefgab") for _ in range(note_count))
    return f"{title}:d=4,o=5,b=120:{notes}\n"


def generate_ringtone_notes(seed, note_count=40):
    """Return the `Notes` of the ring tone of `seed`."""
    return parse_notation(generate_ringtone(seed, note_count=note_count).encode())[0].lines[0].melody


@cache
def encode_ringtone_hum(seed):
    """Return a 16 kHz WAV query of the first 7 s of the ring tone of `seed`."""
    return encode_wav(synthesize_hum(generate_ringtone_notes(seed), seconds=7, transpose=-17), 16000)


class RingtoneDirectory(MusicDirectory):
    def write_tune(self, seed, relative_path=None, title="", note_count=40):
        """Write the ring tone of `seed`, by default as `tune0007.rtttl` for seed 7, and return its path."""
        content = generate_ringtone(seed, title, note_count)
        return self.write_file(relative_path or f"tune{seed:04}.rtttl", content)

    def write_tunes(self, seeds, note_count=40):
        """Write one file for each of `seeds`, and return their paths."""
        return [self.write_tune(seed, note_count=note_count) for seed in seeds]
