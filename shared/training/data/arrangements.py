"""Backing tracks and labelled leads from MIDI arrangements, rendered by FluidSynth."""

import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import symusic
from numpy.random import Generator

from humdex.notation.prominence import is_named_melody
from humdex.pitch.swiftf0 import NEURAL_FRAME_S, NEURAL_RATE_HZ
from humdex.runtime.arrays import Float32Array

HELD_OUT_STRIDE = 8  # Every eighth file is held out for `benchmarks/instrumental_accuracy.py`.
# General MIDI: pianos, vibraphone, organ, accordion, harmonica, guitars, strings, brass, reeds, pipes, leads.
LEAD_PROGRAMS = (
    0, 0, 0, 4, 11, 16, 21, 22, 24, 25, 26, 27, 29, 40, 40, 48,
    56, 57, 64, 65, 66, 68, 71, 73, 73, 75, 80, 81,
)  # fmt: skip
# All set by judgement.
MIN_NOTE_COUNT = 100
LEAD_IN_S = 2
LEAD_PITCH_RANGE = (60, 80)
MAX_NOTE_S = 8
DOUBLING_FRACTION = 0.7
# A rendered note starts and ends slightly later than its MIDI events.
ATTACK_S = 0.01
RELEASE_S = 0.03
TICKS_PER_BEAT = 960


def find_melody_tracks(paths: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    """Yield (path, track index) for each file of `paths` with exactly one track named as the melody."""
    for path in paths:
        try:
            score = symusic.Score(path, "second")
            track_indices = [
                index
                for index, track in enumerate(score.tracks)
                if is_named_melody(track.name) and not track.is_drum
            ]
        except RuntimeError, UnicodeDecodeError:
            continue
        if len(track_indices) == 1 and score.tracks[track_indices[0]].note_num() > MIN_NOTE_COUNT:
            yield path, track_indices[0]


def select_training_tracks(paths: Iterable[Path]) -> list[tuple[Path, int]]:
    """Return `find_melody_tracks(paths)` without the held-out files."""
    return [track for index, track in enumerate(find_melody_tracks(paths)) if index % HELD_OUT_STRIDE]


def render_score(score: symusic.Score, soundfont: Path, duration_s: int) -> Float32Array:
    """Render `score` with `soundfont` to mono at `NEURAL_RATE_HZ`, truncated or padded to `duration_s`."""
    with tempfile.TemporaryDirectory() as directory:
        midi_path, raw_path = f"{directory}/in.mid", f"{directory}/out"
        score.dump_midi(midi_path)
        command = ["fluidsynth", "-niq", "-o", "synth.dynamic-sample-loading=1", "-r", str(NEURAL_RATE_HZ)]
        command += ["-O", "float", "-T", "raw", "-F", raw_path, str(soundfont), midi_path]
        subprocess.run(command, check=True, capture_output=True, timeout=60)
        samples = np.fromfile(raw_path, np.float32).reshape(-1, 2).mean(axis=1)
    sample_count = duration_s * NEURAL_RATE_HZ
    return np.pad(samples[:sample_count], (0, max(0, sample_count - len(samples))))


def render_excerpt(
    path: Path, melody_track_index: int, duration_s: int, soundfont: Path, rng: Generator
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Render a random excerpt of `duration_s` from the MIDI file at `path`.

    Return the backing's samples, the samples of track `melody_track_index` on a random instrument, and that
    track's MIDI pitch every 16 ms.
    """
    score = symusic.Score(path, "second")
    notes = score.tracks[melody_track_index].notes
    start_s = max(0, notes[int(rng.integers(len(notes) * 2 // 3))].time - LEAD_IN_S)
    melody = sorted(_select_notes(notes, start_s, duration_s), key=lambda note: (note.time, note.pitch))
    shift = int(rng.integers(*LEAD_PITCH_RANGE) - np.median([note.pitch for note in melody]) + 6) // 12 * 12
    lead, backing = (symusic.Score(TICKS_PER_BEAT, ttype="second") for _ in range(2))
    lead.tracks.append(_build_track(melody, start_s, int(rng.choice(LEAD_PROGRAMS)), shift_semitones=shift))
    for index, track in enumerate(score.tracks):
        track_notes = _select_notes(track.notes, start_s, duration_s)
        if index != melody_track_index and track_notes and not _doubles_melody(track_notes, melody):
            backing.tracks.append(_build_track(track_notes, start_s, track.program, is_drum=track.is_drum))
    pitch = np.zeros(int(duration_s / NEURAL_FRAME_S), np.float32)
    for note in lead.tracks[0].notes:
        start_frame = round((note.time + ATTACK_S) / NEURAL_FRAME_S)
        pitch[start_frame : round((note.end + RELEASE_S) / NEURAL_FRAME_S)] = note.pitch
    return render_score(backing, soundfont, duration_s), render_score(lead, soundfont, duration_s), pitch


def _select_notes(notes: Iterable[symusic.Note], start_s: float, duration_s: float) -> list[symusic.Note]:
    """Return the `notes` whose onset is within `duration_s` from `start_s`."""
    return [note for note in notes if start_s <= note.time < start_s + duration_s]


def _build_track(
    notes: Sequence[symusic.Note],
    start_s: float,
    program: int,
    *,
    shift_semitones: int = 0,
    is_drum: bool = False,
) -> symusic.Track:
    """Build a track of `notes` for `program`, transposed by `shift_semitones`, with `start_s` as time 0."""
    track = symusic.Track(program=program, is_drum=is_drum, ttype="second")
    for note in notes:
        pitch = int(np.clip(note.pitch + shift_semitones, 0, 127))
        track.notes.append(
            symusic.Note(note.time - start_s, min(note.duration, MAX_NOTE_S), pitch, note.velocity, "second")
        )
    return track


def _doubles_melody(notes: Sequence[symusic.Note], melody: Sequence[symusic.Note]) -> bool:
    """Return whether over `DOUBLING_FRACTION` of `notes` match a `melody` note in onset and pitch class."""
    melody_onsets = {(round(note.time, 1), note.pitch % 12) for note in melody}
    shared_count = sum((round(note.time, 1), note.pitch % 12) in melody_onsets for note in notes)
    return shared_count > DOUBLING_FRACTION * len(notes)
