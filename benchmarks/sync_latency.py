"""Measure `humdex sync` on a directory of generated MP3 files. Prints a Markdown table.

Each file is a different range of frames of one long recording, so no two have the same audio.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from mutagen.id3 import ID3, TALB, TIT2, TPE1
from timing import format_markdown_table

FILES_PER_ALBUM = 12


def write_files(recording, directory, count, duration_s):
    with av.open(recording) as container:
        packets = [packet for packet in container.demux(audio=0) if packet.size]
        frames_per_file = round(duration_s / float(packets[1].duration * packets[1].time_base))
        frames = list(map(bytes, packets))
    if len(frames) < frames_per_file + count:
        sys.exit("The recording is too short for so many files.")
    for index, start_frame in enumerate(np.linspace(0, len(frames) - frames_per_file, count).astype(int)):
        path = directory / f"rip {index // FILES_PER_ALBUM}" / f"{index % FILES_PER_ALBUM}.mp3"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(frames[start_frame : start_frame + frames_per_file]))


def move_and_retag(directory):
    for index, path in enumerate(sorted(directory.glob("*/*.mp3"))):
        album, tags = f"Album {index // FILES_PER_ALBUM}", ID3()
        for frame in (TIT2(text=f"Song {index}"), TPE1(text="The Larks"), TALB(text=album)):
            tags.add(frame)
        tags.save(path)
        os.renames(path, directory / "The Larks" / album / f"Song {index}.mp3")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", help="a long MP3 file")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=20, help="the length of each file")
    parser.add_argument("--server", help="with its token in HUMDEX_TOKEN")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        music_directory, columns = Path(temporary_directory, "music"), {"Time": {}, "Summary": {}}
        library_options = (
            ["--server", arguments.server]
            if arguments.server
            else ["--library", f"{temporary_directory}/library"]
        )

        def measure_sync(label):
            start_s = time.perf_counter()
            command = [sys.executable, "-m", "humdex_client", "sync", music_directory, *library_options]
            process = subprocess.run(command, capture_output=True, text=True)
            columns["Time"][label] = f"{time.perf_counter() - start_s:.2f} s"
            columns["Summary"][label] = process.stderr.strip()

        write_files(arguments.recording, music_directory, arguments.files, arguments.seconds)
        measure_sync("The import")
        measure_sync("Nothing to do")
        move_and_retag(music_directory)
        measure_sync("Every file moved and retagged")
    print(format_markdown_table(columns))


if __name__ == "__main__":
    main()
