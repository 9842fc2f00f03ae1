"""Measure the latency of the commands and of `Library.search` on an embedded library, on one core."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import measure_duration, measure_median_duration, pin_to_one_core, print_metric, run_humdex

from humdex import Library
from humdex.audio.decode import read_mono
from humdex.core.limits import MAX_QUERY_S
from humdex.evaluation import read_queries

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.audio_files import encode_audio

PHONE_RATE_HZ = 48_000
PHONE_FORMATS = {"m4a": ("ipod", "aac"), "webm": ("webm", "libopus")}


def measure_commands(library_directory, hum, directory):
    commands = {"search": ("search", hum), "search --json": ("search", hum, "--json")}
    samples = read_mono(hum, PHONE_RATE_HZ, max_s=MAX_QUERY_S)
    for suffix, container_and_codec in PHONE_FORMATS.items():
        file = directory / f"hum.{suffix}"
        file.write_bytes(encode_audio(samples, PHONE_RATE_HZ, *container_and_codec))
        commands[f"search {file.name}"] = ("search", file)
    commands |= {"list": ("list",), "list --json": ("list", "--json")}
    for name, arguments in commands.items():
        time_s = measure_median_duration(partial(run_humdex, *arguments, "--library", library_directory))
        print_metric(f"humdex {name}, whole process", time_s, "s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("queries", type=Path, help="a table as for `humdex evaluate`")
    arguments = parser.parse_args()
    hums = [query.path for query in read_queries(arguments.queries)]
    with tempfile.TemporaryDirectory() as directory, pin_to_one_core():
        run_humdex("demo", "--library", f"{directory}/compile")
        library_directory = f"{directory}/library"
        print_metric(
            "humdex add --manifest",
            measure_duration(
                lambda: run_humdex("add", "--library", library_directory, "--manifest", arguments.manifest)
            ),
            "s",
        )
        print_metric("humdex --help", measure_median_duration(lambda: run_humdex("--help")), "s")
        measure_commands(library_directory, hums[0], Path(directory))
        with Library(library_directory) as library:
            library.search(hums[0])
            times_ms = [1000 * measure_duration(lambda hum=hum: library.search(hum)) for hum in hums]
        print_metric("Library.search, median", np.median(times_ms), "ms")
        print_metric("Library.search, p99", np.quantile(times_ms, 0.99), "ms")


if __name__ == "__main__":
    main()
