"""Build a large library of synthetic songs and a few real target tunes.

Pitch and rhythm are independent second-order Markov chains, so no real passage is copied. Both are
estimated from the main lines of TUNES, without the targets. Each song takes its repetition structure from
a random song of SONGS, since TUNES may be single verses. A song with more notes than that structure repeats
all of it, so on average it has more repetition than SONGS.
"""

import argparse
import random
import struct
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from humdex import Library
from humdex.core.errors import InputError
from humdex.notation.midi import read_midi

SONG_S = 210
TICKS_PER_S = 960  # 480 a beat, at MIDI's default tempo
STEPS_PER_PULSE = 12  # A tune's pulse is its median time from note to note.
MAX_NOTE_PULSES = 8
MIN_REPEAT_NOTES = 6
MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])


def list_midi_files(directory):
    return sorted(path for path in directory.iterdir() if path.suffix.lower() in (".mid", ".kar"))


def read_main_lines(paths):
    for path in paths:
        try:
            yield read_midi(path.read_bytes()).lines[0].melody
        except InputError:
            continue


def compute_degrees(notes):
    """Return each note's semitones above the tonic of the best-fitting major scale, below the median note."""
    pitch = notes.pitch.astype(int)
    counts = np.bincount(pitch % 12, minlength=12)
    from_tonic = pitch - max(range(12), key=lambda tonic: counts[(MAJOR_SCALE + tonic) % 12].sum())
    return (from_tonic - int(np.median(from_tonic)) // 12 * 12).clip(-24, 36).tolist()


def compute_pulse_s(notes):
    return float(np.median(np.diff(notes.onset_s)))


def compute_rhythm(notes):
    """Return (inter-onset interval in steps, sounding fraction in quarters) for each note but the last."""
    gaps_s = np.diff(notes.onset_s)
    steps = np.rint(gaps_s / compute_pulse_s(notes) * STEPS_PER_PULSE).clip(
        1, MAX_NOTE_PULSES * STEPS_PER_PULSE
    )
    quarters = np.rint(4 * (notes.offset_s - notes.onset_s)[:-1] / gaps_s).clip(1, 4)
    return list(zip(steps.astype(int).tolist(), quarters.astype(int).tolist(), strict=True))


def find_repeat_distances(notes):
    """Return each note's distance in notes from its first occurrence, or 0 if it is not a repeat."""
    tokens = [
        (degree, steps)
        for degree, (steps, _) in zip(compute_degrees(notes), compute_rhythm(notes), strict=False)
    ]
    first_indices, distances = {}, [0] * len(tokens)
    for start in range(len(tokens) - MIN_REPEAT_NOTES + 1):
        end = start + MIN_REPEAT_NOTES
        if distance := start - first_indices.setdefault(tuple(tokens[start:end]), start):
            distances[start:end] = [
                existing_distance or distance for existing_distance in distances[start:end]
            ]
    return distances


class MarkovChain:
    """The successors of each pair of values. `sequences` are cyclic, so every pair has one."""

    def __init__(self, sequences):
        self.initial_pairs = [sequence[:2] for sequence in sequences]
        self.successors = defaultdict(list)
        for sequence in sequences:
            for index, value in enumerate(sequence):
                self.successors[sequence[index - 2], sequence[index - 1]].append(value)
                self.successors[None, sequence[index - 1]].append(value)

    def sample_sequence(self, distances, rng):
        """Return a value for each of `distances`: a copy from that far back, or a new sample for 0."""
        values, successors = list(rng.choice(self.initial_pairs)), self.successors
        for distance in distances[2:]:
            if distance:
                values.append(values[-distance])
            else:
                choices = successors.get((values[-2], values[-1])) or successors[None, values[-1]]
                values.append(choices[int(rng.random() * len(choices))])
        return values


class SongGenerator:
    def __init__(self, tunes, songs):
        self.pitches = MarkovChain([compute_degrees(notes) for notes in tunes])
        self.rhythms = MarkovChain([compute_rhythm(notes) for notes in tunes])
        self.pulses_s = [compute_pulse_s(notes) for notes in tunes]
        self.forms = [find_repeat_distances(notes) for notes in songs if notes.duration_s > SONG_S / 2]

    def generate_song(self, seed):
        rng = random.Random(seed)
        pulse_s, form, tonic = rng.choice(self.pulses_s), rng.choice(self.forms), rng.randrange(54, 66)
        for count in (int(SONG_S / pulse_s) * 2**doubling for doubling in range(5)):
            # A form that is too short is repeated, with the same notes.
            distances = (form + [len(form)] * count)[:count]
            steps, quarters = np.array(self.rhythms.sample_sequence(distances, rng)).T
            ticks = np.rint(steps * pulse_s * TICKS_PER_S / STEPS_PER_PULSE).astype(int).clip(4, 2**14 - 1)
            if ticks.sum() >= SONG_S * TICKS_PER_S:
                break
        count = np.searchsorted(ticks.cumsum(), SONG_S * TICKS_PER_S) + 1
        pitch = tonic + np.array(self.pitches.sample_sequence(distances[:count], rng))
        if pitch.min() == pitch.max():  # humdex refuses a tune on one pitch.
            return self.generate_song(f"{seed} again")
        return encode_midi(pitch, ticks[:count], (ticks * quarters // 4)[:count])


def generate_random_song(seed):
    """Return a MIDI file of `SONG_S` of uniformly random notes, which resembles no other song."""
    rng = np.random.default_rng(seed)
    ticks = rng.choice([TICKS_PER_S // 4, TICKS_PER_S // 2], SONG_S * 8 // 3)
    return encode_midi(rng.integers(55, 68, len(ticks)), ticks, ticks)


def encode_midi(pitch, ticks, sounding_ticks):
    """Return a MIDI file. Every delta time takes two bytes, so that the events are rows of one array."""
    delta_ticks = np.column_stack([np.r_[0, (ticks - sounding_ticks)[:-1]], sounding_ticks]).ravel()
    columns = np.broadcast_arrays(
        0x80 | delta_ticks >> 7, delta_ticks & 0x7F, np.tile([0x90, 0x80], len(pitch)), pitch.repeat(2), 80
    )
    track = np.column_stack(columns).astype(np.uint8).tobytes() + b"\0\xff\x2f\0"
    return struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, TICKS_PER_S // 2, b"MTrk", len(track)) + track


def print_progress(stored_count, total_count):
    if stored_count % 5000 == 0 or stored_count == total_count:
        print(f"{stored_count:,} of {total_count:,} songs stored", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tunes", metavar="TUNES", type=Path, help="a MIDI directory that lists the targets first"
    )
    parser.add_argument("songs", metavar="SONGS", type=Path, help="a MIDI directory of whole songs")
    parser.add_argument("library", type=Path)
    parser.add_argument("count", type=int, help="songs in all, with the targets")
    parser.add_argument("--targets", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    files = list_midi_files(arguments.tunes)
    targets, training_files = files[: arguments.targets], files[arguments.targets :]
    generator = SongGenerator(
        list(read_main_lines(training_files)), list(read_main_lines(list_midi_files(arguments.songs)[::3]))
    )
    with tempfile.TemporaryDirectory() as directory, Library(arguments.library) as library:
        paths = [
            Path(directory, f"Made up {index:07}.mid") for index in range(arguments.count - len(targets))
        ]
        for index, path in enumerate(paths):
            path.write_bytes(generator.generate_song(f"{arguments.seed} {index}"))
        paths += targets
        random.Random(arguments.seed).shuffle(paths)
        library.add(paths, progress=print_progress)
        print(library.stats())


if __name__ == "__main__":
    main()
