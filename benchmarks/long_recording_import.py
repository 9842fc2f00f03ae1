"""Measure the time and memory of importing a song looped to two hours of 44.1 kHz stereo."""

import argparse
import resource
import tempfile
import wave
from pathlib import Path

import numpy as np
from timing import measure_duration, print_metric, run_humdex

from humdex.audio.decode import open_audio

RATE_HZ = 44100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("song", type=Path)
    song = parser.parse_args().song
    with tempfile.TemporaryDirectory() as directory:
        with wave.open(f"{directory}/long.wav", "wb") as output_file:
            output_file.setparams((2, 2, RATE_HZ, 0, "NONE", ""))
            while output_file.getnframes() < 7200 * RATE_HZ:
                with open_audio(song) as audio:
                    for block in audio.read_blocks(RATE_HZ, max_s=7200):
                        output_file.writeframes(
                            (block[:, [0, -1]].clip(-1, 1) * 32767).astype(np.int16).tobytes()
                        )
        print_metric(
            "add two hours",
            measure_duration(
                lambda: run_humdex("add", "--library", f"{directory}/library", f"{directory}/long.wav")
            ),
            "s",
        )
    print_metric("largest process", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, "MB")


if __name__ == "__main__":
    main()
