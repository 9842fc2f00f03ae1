"""Measure accuracy on a library's own tunes, from 8 s of fiddle or whistle and from twelve typed notes.

Each query is transposed, and starts on a random note that follows a long one. FluidSynth plays it with cuts,
rolls, swing and timing jitter. Collections have duplicates, so any tune with the passage is also counted.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import symusic
from timing import format_markdown_table

from humdex import Library
from humdex.audio.decode import read_mono
from humdex.audio.wav import encode_wav
from humdex.catalogue.melody_lines import load_main_lines

PLAYED_S = 8
PAUSE_S = 2
RATE_HZ = 16000
TYPED_NOTES = 12
INSTRUMENTS = {"Fiddle": (110, 69), "Whistle": (73, 81)}  # General MIDI's program, and the middle pitch.
CUT_PROBABILITY = 0.12
ROLL_PROBABILITY = 0.4
GRACE_S = 0.035
ABC_NOTE_NAMES = ["=C", "^C", "=D", "^D", "=E", "=F", "^F", "=G", "^G", "=A", "^A", "=B"]


def get_main_notes(library, song_id):
    return next(iter(load_main_lines(library._backend.catalogue, song_id).values())).melody


def sample_passage(notes, count, rng):
    """Return `count` pitches, their inter-onset intervals with mean 1, and the count before a loop."""
    intervals = np.diff(notes.onset_s, append=notes.offset_s[-1])
    starts = np.flatnonzero(np.roll(intervals, 1) > 1.2 * np.median(intervals))
    start_index = rng.choice([0, *starts[starts + count <= len(intervals)]])
    rows = (start_index + np.arange(count)) % len(intervals)
    return (
        notes.pitch[rows].astype(int),
        intervals[rows] / intervals[rows].mean(),
        min(count, len(intervals) - start_index),
    )


def perform_notes(pitch, intervals, notes_per_s, rng):
    """Yield (onset_s, length_s, pitch) for each note, with ornaments and timing jitter."""
    swing = rng.uniform(0, 0.15) * (-1) ** np.arange(len(intervals))
    lengths_s = (intervals + swing * np.minimum(intervals, np.median(intervals))) * rng.lognormal(
        0, 0.05, len(intervals)
    )
    onset_s = 0
    for note_pitch, length_s in zip(pitch, lengths_s / notes_per_s, strict=True):
        graces = [(0, 2)] if rng.random() < CUT_PROBABILITY else []
        if length_s > 0.3 and length_s * notes_per_s > 1.8 and rng.random() < ROLL_PROBABILITY:
            graces = [(length_s / 3, 3), (2 * length_s / 3, -2)]
        from_s = 0
        for grace_s, step in graces:
            yield from [
                (onset_s + from_s, grace_s - from_s, note_pitch),
                (onset_s + grace_s, GRACE_S, note_pitch + step),
            ]
            from_s = grace_s + GRACE_S
        yield onset_s + from_s, 0.92 * length_s - from_s, note_pitch
        onset_s += length_s


def render_performances(performances, soundfont):
    """Return a WAV file for each of `performances`. One FluidSynth run loads `soundfont` only once."""
    score = symusic.Score(ttype="second")
    tracks = {
        name: symusic.Track(program=program, ttype="second") for name, (program, _) in INSTRUMENTS.items()
    }
    for number, (name, notes) in enumerate(performances):
        for onset_s, length_s, pitch in notes:
            if length_s > 0 and onset_s < PLAYED_S:
                start_s, held_s = number * (PLAYED_S + PAUSE_S) + onset_s, min(length_s, PLAYED_S - onset_s)
                tracks[name].notes.append(symusic.Note(start_s, held_s, int(pitch), 96, ttype="second"))
    score.tracks.extend(list(tracks.values()))
    with tempfile.TemporaryDirectory() as directory:
        score.dump_midi(midi := Path(directory, "all.mid"))
        command = [
            "fluidsynth",
            "-ni",
            "-g",
            "0.8",
            "-r",
            str(RATE_HZ),
            "-F",
            wav := Path(directory, "all.wav"),
        ]
        subprocess.run([*command, soundfont, midi], check=True, capture_output=True)
        samples = read_mono(wav, RATE_HZ, max_s=np.inf)
    starts = np.arange(len(performances)) * (PLAYED_S + PAUSE_S) * RATE_HZ
    return [encode_wav(samples[start : start + PLAYED_S * RATE_HZ], RATE_HZ) for start in starts]


def format_typed_notes(pitch, intervals=None):
    lengths = (
        [""] * len(pitch)
        if intervals is None
        else [f"{max(round(8 * interval / np.median(intervals)), 1)}/8" for interval in intervals]
    )
    octaves = ["'" * (note_pitch // 12 - 5) + "," * (5 - note_pitch // 12) for note_pitch in pitch]
    return " ".join(
        f"{ABC_NOTE_NAMES[note_pitch % 12]}{octave}{length}"
        for note_pitch, octave, length in zip(pitch, octaves, lengths, strict=True)
    )


def find_ranks(library, result, song, pitch):
    """Return the rank of `song` in `result`, and that of the first song with the intervals of `pitch`."""
    steps = np.diff(pitch).astype(np.int8).tobytes()
    is_target = [match.id == song.id for match in result.results]
    has_passage = [
        steps in np.diff(get_main_notes(library, match.id).pitch).astype(np.int8).tobytes()
        for match in result.results
    ]
    return [
        np.argmax(hits) + 1 if any(hits) else np.inf
        for hits in (is_target, np.logical_or(is_target, has_passage))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("soundfont", type=Path)
    parser.add_argument("--tunes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments, outcomes = parser.parse_args(), defaultdict(list)
    rng = np.random.default_rng(arguments.seed)
    with Library(arguments.library) as library:
        songs, played, performances = library.songs(), [], []
        for number, song_index in enumerate(rng.choice(len(songs), arguments.tunes, replace=False)):
            song, name = songs[song_index], list(INSTRUMENTS)[number % 2]
            notes, notes_per_s = get_main_notes(library, song.id), rng.uniform(2.5, 9)
            pitch, intervals, count = sample_passage(notes, round(notes_per_s * PLAYED_S), rng)
            pitch += INSTRUMENTS[name][1] + rng.integers(-3, 4) - int(np.median(pitch))
            performances.append((name, list(perform_notes(pitch, intervals, notes_per_s, rng))))
            played.append((song, pitch[:count], name, notes_per_s))
            pitch, intervals, count = sample_passage(notes, TYPED_NOTES, rng)
            pitch += rng.integers(-5, 7)
            for label, text in (
                ("Typed", format_typed_notes(pitch)),
                ("Typed with the rhythm", format_typed_notes(pitch, intervals)),
            ):
                result = library.search(notes=text)
                outcomes[label].append(
                    [*find_ranks(library, result, song, pitch[:count]), result.timings_ms["total"]]
                )
        for (song, pitch, name, notes_per_s), wav in zip(
            played, render_performances(performances, arguments.soundfont), strict=True
        ):
            result = library.search(wav)
            tempo_label = (
                "Under 4 notes a second" if notes_per_s < 4 else "Over 7" if notes_per_s > 7 else "4 to 7"
            )
            for label in ("Played", name, tempo_label):
                outcomes[label].append(
                    [*find_ranks(library, result, song, pitch), result.timings_ms["total"]]
                )
    table = {}
    for label, rows in outcomes.items():
        tune_ranks, passage_ranks, times_ms = np.transpose(rows)
        table[label] = {"Queries": len(rows), "Median time (ms)": round(np.median(times_ms))}
        for criterion, rank_array in (("The tune", tune_ranks), ("One with the passage", passage_ranks)):
            table[label] |= {
                f"{criterion}, top-{top}": f"{np.mean(rank_array <= top):.3f}" for top in (1, 10)
            }
    print(format_markdown_table(table, f"Among {len(songs):,} tunes"))


if __name__ == "__main__":
    main()
