"""Measure accuracy on short, noisy and whistled queries from the `check` singers. Needs eSpeak NG."""

import argparse
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from humdex import Library
from humdex.audio.wav import encode_wav
from humdex.pitch.hum import HUM_RATE_HZ as RATE_HZ

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.audio_files import encode_audio
from support.sounds import apply_telephone_filter, synthesize_applause

from training.data.readers import read_samples
from training.simulation.hum_augmentation import add_noise, add_reverb, synthesize_speech, synthesize_whistle

PLOTTED_CONDITIONS = ("8 s", "5 s", "3 s", "white noise at 5 dB", "echo")
rng = np.random.default_rng(0)


def encode_normalized_wav(samples, rate_hz=RATE_HZ):
    return encode_wav(0.9 * samples / abs(samples).max(), rate_hz)


def read_prefix(path, duration_s=5):
    return read_samples(path)[: duration_s * RATE_HZ]


def synthesize_mains_hum(sample_count):
    """Return `sample_count` samples of a 50 Hz tone with eight harmonics."""
    return sum(
        np.sin(2 * np.pi * 50 * harmonic * np.arange(sample_count) / RATE_HZ) / harmonic
        for harmonic in range(1, 9)
    )


def encode_whistle(path, centre_pitch):
    """Return a WAV file of the first 5 s of the pitch labels of `path`, whistled around `centre_pitch`."""
    return encode_normalized_wav(
        synthesize_whistle(np.loadtxt(path.with_suffix(".pv"))[:156], 0.032, centre_pitch, rng, 16000),
        16000,
    )


CONDITIONS = {
    "3 s": lambda path: encode_normalized_wav(read_prefix(path, 3)),
    "5 s": lambda path: encode_normalized_wav(read_prefix(path)),
    "8 s": lambda path: encode_normalized_wav(read_prefix(path, 8)),
    "4 s": lambda path: encode_normalized_wav(read_prefix(path, 4)),
    "two takes of 4 s": lambda path: [
        encode_normalized_wav(half) for half in np.array_split(read_samples(path), 2)
    ],
    "whistled around 1.5 kHz": lambda path: encode_whistle(path, 90),
    "whistled around 2.8 kHz": lambda path: encode_whistle(path, 101),
    "white noise at 5 dB": lambda path: encode_normalized_wav(
        add_noise(hum := read_prefix(path), rng.normal(size=len(hum)), 5)
    ),
    "2 s late, mains hum at 10 dB": lambda path: encode_normalized_wav(
        add_noise(hum := np.pad(read_prefix(path), (2 * RATE_HZ, 0)), synthesize_mains_hum(len(hum)), 10)
    ),
    "echo": lambda path: encode_normalized_wav(add_reverb(read_prefix(path), rng)),
    "telephone band, Opus at 8 kbit/s": lambda path: encode_audio(
        apply_telephone_filter(read_prefix(path)), RATE_HZ, "ogg", "libopus", bit_rate=8000
    ),
}
NON_MUSIC_SOUNDS = {
    "speech": synthesize_speech,
    "applause": synthesize_applause,
    "white noise": lambda _: rng.normal(size=5 * RATE_HZ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="has the corpus's MIDI files under their own names")
    parser.add_argument("qbsh", type=Path, help="the corpus directory")
    parser.add_argument("plot", type=Path, help="the PNG file to write")
    parser.add_argument("every", type=int, nargs="?", default=1, help="use every Nth hum")
    arguments = parser.parse_args()
    hums = sorted(arguments.qbsh.glob("hums/check/*/*.wav"))[:: arguments.every]
    figure = Figure((6, 3.6), layout="tight")
    axes, depths = figure.subplots(), np.arange(1, 21)
    with Library(arguments.library) as library:
        for name, build_query in CONDITIONS.items():
            results = [library.search(build_query(path), top=20) for path in hums]
            titles = [[match.title for match in result.results] for result in results]
            ranks = np.array(
                [
                    ranking.index(path.stem) + 1 if path.stem in ranking else np.inf
                    for path, ranking in zip(hums, titles, strict=True)
                ]
            )
            rates = (ranks[:, None] <= depths).mean(axis=0)
            is_match = np.array([result.status == "match" for result in results])
            metrics = (rates[0], rates[9], is_match.mean(), np.mean(ranks[is_match] == 1))
            print("", name, *(f"{value:.3f}" for value in metrics), "", sep=" | ", flush=True)
            if name in PLOTTED_CONDITIONS:
                axes.plot(depths, 100 * rates, marker=".", label=name)
        for name, synthesize_sound in NON_MUSIC_SOUNDS.items():
            statuses = [
                library.search(encode_normalized_wav(synthesize_sound(1000 + seed))).status
                for seed in range(60)
            ]
            print(name, {status: statuses.count(status) for status in sorted(set(statuses))})
    axes.set(xlabel="Results looked at", ylabel="Inclusion rate (%)", xticks=[1, 5, 10, 15, 20])
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()
