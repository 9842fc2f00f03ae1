"""Measure each extractor's accuracy and speed, and each stereo enhancement in front of each tracker.

MIXES holds audio files, and LABELS a `.pv` file for each: one MIDI pitch per 20 ms from time 0, with 0
for unvoiced. STEREO holds songs, each beside a `.notes.csv` with the columns onset_s,offset_s,midi.
The melody network is trained on the takes that have stems, so exclude them with `--unheard`.
"""

import argparse
import time
from pathlib import Path
from typing import get_args

import mir_eval
import numpy as np
import soxr
from threadpoolctl import threadpool_limits

from humdex.audio.constant_q import CQT_RATE_HZ
from humdex.audio.decode import open_audio
from humdex.audio.downmix import downmix_block
from humdex.core.errors import InputError
from humdex.core.limits import MAX_RECORDING_S
from humdex.ingest.tunes import read_tunes
from humdex.melody.line import Contour, Notes
from humdex.pitch.constrained_nccf import BAND_HZ, track_constrained
from humdex.pitch.dominant_f0 import track_dominant
from humdex.pitch.recording import track_recording
from humdex.pitch.stereo_enhancement import (
    apply_band_pass,
    enhance_blocks,
    extract_center_by_bin,
    extract_center_by_sample,
)
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ, track_swiftf0
from humdex.results import Extractor

LABEL_FRAME_S = 0.02
EXCERPT_S = (15, 75)
EMPTY_CONTOUR = Contour(np.zeros(2, np.float32), np.zeros(2, np.float32), LABEL_FRAME_S)
ENHANCEMENTS = {
    "None": lambda stereo: [downmix_block(stereo)],
    "By sample": lambda stereo: enhance_blocks([stereo], extract_center_by_sample),
    "By sample, band-pass": lambda stereo: apply_band_pass(
        enhance_blocks([stereo], extract_center_by_sample), band_hz=BAND_HZ
    ),
    "By bin": lambda stereo: enhance_blocks([stereo], extract_center_by_bin),
}
TRACKERS = {
    "best": lambda mono: track_recording([mono])[0],
    "wavelet": lambda mono: track_dominant([soxr.resample(mono, NEURAL_RATE_HZ, CQT_RATE_HZ)]),
    "hmm": lambda mono: track_constrained([mono]),
    "swiftf0": lambda mono: track_swiftf0([mono]),
}


def extract_main_line(path, extractor):
    """Return the contour that `humdex melody --csv` writes for `path` with `extractor`."""
    (tune,) = read_tunes(path, None, extractor)
    if isinstance(tune, InputError) or not tune.lines:
        return EMPTY_CONTOUR
    return max(tune.lines, key=lambda line: line.prominence).melody


def evaluate_contour(reference, estimate):
    """Return mir_eval's melody metrics of `estimate` against `reference`."""
    series = [
        (np.arange(len(contour.pitch)) * contour.frame_s, contour.f0_hz.astype(float))
        for contour in (reference, estimate)
    ]
    return mir_eval.melody.evaluate(*series[0], *series[1])


def read_pitch_labels(path):
    pitch = np.loadtxt(path, np.float32)
    return Contour(pitch, np.zeros_like(pitch), LABEL_FRAME_S)


def compute_chroma_accuracy(song, estimate, span_s=(0, MAX_RECORDING_S)):
    notes = np.loadtxt(song.with_suffix(".notes.csv"), np.float32, delimiter=",", skiprows=1)
    start_frame, end_frame = (round(time_s / LABEL_FRAME_S) for time_s in span_s)
    pitch = Notes(*notes.T).to_contour(LABEL_FRAME_S).pitch[start_frame:end_frame]
    return evaluate_contour(Contour(pitch, np.zeros_like(pitch), LABEL_FRAME_S), estimate)[
        "Raw Chroma Accuracy"
    ]


def measure_extractors(mixes, labels, songs, extractors):
    print_row("Extractor", "Raw pitch", "Overall", "Stereo chroma", "Stereo s per CPU s", header=True)
    for extractor in extractors:
        # The mixes come first, which excludes model loading from the timing.
        scores = [
            evaluate_contour(read_pitch_labels(labels / f"{mix.stem}.pv"), extract_main_line(mix, extractor))
            for mix in mixes
        ]
        raw_accuracy, overall_accuracy = np.mean(
            [(metrics["Raw Pitch Accuracy"], metrics["Overall Accuracy"]) for metrics in scores], axis=0
        )
        started_s = time.process_time()
        contours = [extract_main_line(song, extractor) for song in songs]
        speed = sum(contour.duration_s for contour in contours) / (time.process_time() - started_s)
        chroma = np.mean([compute_chroma_accuracy(*pair) for pair in zip(songs, contours, strict=True)])
        print_row(
            extractor, f"{raw_accuracy:.3f}", f"{overall_accuracy:.3f}", f"{chroma:.3f}", f"{speed:.0f}"
        )


def measure_enhancements(songs, extractors):
    print_row("Enhancement", *extractors, header=True)
    excerpts = {song: read_excerpt(song) for song in songs}
    for name, enhance in ENHANCEMENTS.items():
        mono_by_song = {song: np.concatenate(list(enhance(stereo))) for song, stereo in excerpts.items()}
        accuracies = (
            np.mean(
                [
                    compute_chroma_accuracy(song, TRACKERS[tracker](mono_by_song[song]), EXCERPT_S)
                    for song in songs
                ]
            )
            for tracker in extractors
        )
        print_row(name, *(f"{accuracy:.3f}" for accuracy in accuracies))


def read_excerpt(song):
    with open_audio(song) as audio:
        stereo = np.concatenate(list(audio.read_blocks(NEURAL_RATE_HZ, max_s=MAX_RECORDING_S)))
    return stereo[EXCERPT_S[0] * NEURAL_RATE_HZ : EXCERPT_S[1] * NEURAL_RATE_HZ].copy()


def sample_evenly(paths, count):
    """Return `count` evenly spaced `paths`, or all if `count` is 0."""
    paths = sorted(paths)
    return [part[0] for part in np.array_split(paths, min(count or len(paths), len(paths)))]


def print_row(*cells, header=False):
    print(f"| {' | '.join(cells)} |" + ("\n" + "|---" * len(cells) + "|" if header else ""), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("mixes", "labels", "stereo"):
        parser.add_argument(name, metavar=name.upper(), type=Path)
    parser.add_argument("--sample", type=int, nargs=2, metavar=("MIXES", "SONGS"), default=(0, 0))
    parser.add_argument("--unheard", type=Path, metavar="STEMS", help="exclude the takes in this directory")
    parser.add_argument("--extractor", action="append", choices=get_args(Extractor), help="default: all")
    parser.add_argument("--enhancements", action="store_true", help="compare the stereo enhancements instead")
    arguments = parser.parse_args()
    mixes = [path for path in arguments.mixes.iterdir() if (arguments.labels / f"{path.stem}.pv").exists()]
    if arguments.unheard:
        training_stems = {path.stem for path in arguments.unheard.iterdir()}
        mixes = [path for path in mixes if path.stem not in training_stems]
    songs = [path for path in arguments.stereo.iterdir() if path.with_suffix(".notes.csv").exists()]
    if not (mixes and songs):
        parser.error("found no labelled mix, or no song with a note track")
    mixes, songs = sample_evenly(mixes, arguments.sample[0]), sample_evenly(songs, arguments.sample[1])
    extractors = arguments.extractor or get_args(Extractor)
    with threadpool_limits(1):  # As in the processes that `humdex add` starts.
        if arguments.enhancements:
            measure_enhancements(songs, extractors)
        else:
            measure_extractors(mixes, arguments.labels, songs, extractors)


if __name__ == "__main__":
    main()
