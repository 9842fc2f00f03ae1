"""Measure accuracy on instrumentals, with synthesized hums.

FluidSynth renders the first 90 s of each arrangement that is held out from the melody network's training.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import symusic

from humdex import Library
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.notation.prominence import is_named_melody
from humdex.notation.reader import read_notation
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ
from training.data.arrangements import HELD_OUT_STRIDE, find_melody_tracks, render_score

RENDERED_S = 90


def synthesize_hums(path, rng):
    """Yield four WAV hums of the melody track of `path`, each from a passage with 8 notes in 4.5 s."""
    notes = next((line.melody for line in read_notation(path)[0].lines if is_named_melody(line.name)), None)
    onsets_s = notes.onset_s[notes.onset_s < RENDERED_S - 7] if notes else []
    dense_starts_s = [
        start
        for start, eighth_onset_s in zip(onsets_s, onsets_s[8:], strict=False)
        if eighth_onset_s - start < 4.5
    ]
    if not dense_starts_s:
        return
    for start_s in rng.choice(dense_starts_s, 4):
        hum_options = {"transpose": 55 - np.median(notes.pitch), "tempo_ratio": rng.uniform(0.85, 1.2)}
        yield encode_wav(synthesize_hum(notes, start_s=start_s, **hum_options), NEURAL_RATE_HZ)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("midi_directory", type=Path)
    parser.add_argument("soundfont")
    parser.add_argument("distractors", nargs="*", help="other music to add to the library")
    arguments = parser.parse_args()
    arrangements = find_melody_tracks(sorted(arguments.midi_directory.glob("*.mid")))
    files = [path for path, _ in arrangements][::HELD_OUT_STRIDE]
    rng, ranks = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as directory, Library(f"{directory}/library") as library:
        for index, path in enumerate(files):
            score = symusic.Score(path, "second").clip(0, RENDERED_S, True)
            samples = render_score(score, arguments.soundfont, RENDERED_S)
            Path(directory, f"{index}.wav").write_bytes(
                encode_wav(samples / abs(samples).max(), NEURAL_RATE_HZ)
            )
        library.add([*Path(directory).glob("*.wav"), *arguments.distractors])
        for index, path in enumerate(files):
            for hum in synthesize_hums(path, rng):
                titles = [match.title for match in library.search(hum).results]
                ranks.append(titles.index(str(index)) + 1 if str(index) in titles else np.inf)
        print(f"{len(ranks)} hums, {library.stats().songs} songs")
    print(*(f"top-{k} {np.mean(np.array(ranks) <= k):.3f}" for k in (1, 10)))


if __name__ == "__main__":
    main()
