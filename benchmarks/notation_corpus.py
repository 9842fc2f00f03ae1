"""Measure how much of music21's corpus loads, and the time of `humdex add` for 10,000 of its ABC tunes."""

import argparse
import os
import re
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import measure_duration, print_metric, run_humdex

from humdex import Library
from humdex.core.errors import InputError
from humdex.notation.reader import read_notation

SUFFIXES = {"abc": (".abc",), "scores": (".krn", ".mxl", ".xml", ".musicxml")}
TUNE_COUNT = 10_000


def list_files(corpus, kind):
    return sorted(path for path in corpus.rglob("*") if path.suffix in SUFFIXES[kind])


def count_tunes(path):
    return len(re.findall(rb"^X:", path.read_bytes(), re.MULTILINE))


def read_errors(path):
    """Return the error message of each tune in `path`, or "" for a tune that loads."""
    try:
        tunes = read_notation(path) or [InputError("not detected as notation")]
    except InputError as error:
        tunes = [error]
    return [f"{path.name}: {tune}" if isinstance(tune, InputError) else "" for tune in tunes]


def measure_loading(corpus, kind):
    files = list_files(corpus, kind)
    with ThreadPoolExecutor(2) as executor:
        errors_by_file = list(executor.map(read_errors, files))
    if kind == "abc":
        loaded_count, total_count = (
            sum(errors.count("") for errors in errors_by_file),
            sum(map(count_tunes, files)),
        )
    else:
        loaded_count, total_count = sum(not any(errors) for errors in errors_by_file), len(files)
    print_metric(f"{kind}: {loaded_count:,} of {total_count:,} load", 100 * loaded_count / total_count, "%")
    for message, count in Counter(
        message for errors in errors_by_file for message in errors if message
    ).most_common():
        print(f"  {count} x {message}")


def measure_import(corpus):
    with tempfile.TemporaryDirectory() as name:
        tunebook_directory, library, count = Path(name, "books"), Path(name, "library"), 0
        tunebook_directory.mkdir()
        for number, path in enumerate(list_files(corpus, "abc")):
            if count < TUNE_COUNT and not any(read_errors(path)):
                count += count_tunes(shutil.copy(path, tunebook_directory / f"{number}.abc"))
        run_humdex("add", tunebook_directory / "0.abc", "--library", Path(name, "warm"))
        start_times = os.times()
        wall_s = measure_duration(lambda: run_humdex("add", tunebook_directory, "--library", library))
        cpu_s = sum(os.times()[:4]) - sum(start_times[:4])
        with Library(library) as opened_library:
            print_metric(
                f"Adding {count:,} ABC tunes, as {opened_library.stats().songs:,} songs", wall_s, "s"
            )
        print_metric("Its CPU time", cpu_s, "s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = (*SUFFIXES, "adding")
    parser.add_argument("corpus", type=Path, help="the directory music21/corpus of an installed music21")
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        if part == "adding":
            measure_import(arguments.corpus)
        else:
            measure_loading(arguments.corpus, part)


if __name__ == "__main__":
    main()
