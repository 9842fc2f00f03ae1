"""`--play`: playback of the best match from the matched position."""

import io
import wave
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from humdex.core.errors import HumdexError, InputError
from humdex.core.limits import CLIP_S
from humdex.results import Match, SearchResult
from humdex_client.cli.libraries import AnyLibrary
from humdex_client.cli.terminal import format_song_name, format_time, print_stderr

_BLOCK_BYTES = 8192  # Ctrl-C is handled only between writes.


class _PcmClip(NamedTuple):
    rate_hz: int
    pcm: bytes  # Mono, 16 bits a sample.
    is_tone: bool


def play_best_match(library: AnyLibrary, result: SearchResult) -> None:
    """Play the first match to its end or until Ctrl-C. `result` needs overlays, for the line number."""
    if not result.results:
        print_stderr("There is no song to play.", color="yellow")
        return
    from humdex_client.audio.devices import import_sounddevice

    sounddevice = import_sounddevice("Playing")
    match = result.results[0]
    clips = _fetch_clips(library, match, result.overlays[0].line)
    if (clip := next(clips, None)) is None:
        raise InputError(f"The song has no audio to play at {format_time(match.start_s)}.")
    song_name = format_song_name(match.title, match.artist)
    print_stderr(f"Playing {song_name} from {format_time(match.start_s)}. Ctrl-C stops.")
    was_tone = False
    try:
        with (
            suppress(KeyboardInterrupt),
            ThreadPoolExecutor(1) as executor,
            sounddevice.RawOutputStream(samplerate=clip.rate_hz, channels=1, dtype="int16") as stream,
        ):
            while clip:
                next_clip = executor.submit(next, clips, None)
                if clip.is_tone and not was_tone:
                    print_stderr("This is the melody as a tone, and not a recording.")
                was_tone = clip.is_tone
                for offset in range(0, len(clip.pcm), _BLOCK_BYTES):
                    stream.write(clip.pcm[offset : offset + _BLOCK_BYTES])
                clip = next_clip.result()
    except sounddevice.PortAudioError as error:
        raise HumdexError(f"Cannot play: {error}. Check that a default output device is set.") from error


def _fetch_clips(library: AnyLibrary, match: Match, line: int) -> Iterator[_PcmClip]:
    """Yield consecutive clips from `match.start_s`, until a request past the end raises InputError."""
    with suppress(InputError):
        for start_s in count(match.start_s, CLIP_S):
            clip = library.clip(match.id, reference=match.reference, line=line, start_s=start_s)
            with wave.open(io.BytesIO(clip.wav)) as wav:
                yield _PcmClip(wav.getframerate(), wav.readframes(wav.getnframes()), clip.sound == "tone")
