"""Measure search and indexing on a library from library_generator.py. Prints a Markdown table. Linux only."""

import argparse
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from library_generator import generate_random_song
from timing import (
    HUMDEX_PATH,
    format_markdown_table,
    measure_duration,
    measure_median_duration,
    pin_to_one_core,
)

from humdex import Library
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.catalogue.database import Catalogue
from humdex.evaluation import read_queries, run_queries, summarize_outcomes
from humdex.library.snapshots import load_current_snapshot
from humdex.notation.midi import read_midi


def measure_build(directory):
    start_s = time.perf_counter()
    with subprocess.Popen(
        [HUMDEX_PATH, "reindex", "--library", directory], stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "humdex reindex failed"
    yield "Build, wall clock", f"{time.perf_counter() - start_s:.1f} s"
    yield "Build, CPU", f"{usage.ru_utime + usage.ru_stime:.1f} s"
    yield "Build, peak memory", f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def measure_size(library):
    def open_index():
        catalogue = Catalogue(library.folder)
        assert load_current_snapshot(catalogue, None).segments
        catalogue.close()

    open_s, stats = measure_median_duration(open_index), library.stats()
    yield "Songs", f"{stats.songs:,}"
    yield "Segments", stats.index_segments
    yield "Index, for each song", f"{stats.index_bytes / stats.songs / 1000:.1f} KB"
    yield "Catalogue, for each song", f"{stats.catalogue_bytes / stats.songs / 1000:.1f} KB"
    yield "Opening the catalogue and the index", f"{1000 * open_s:.0f} ms"


def measure_queries(library, path, count):
    queries = read_queries(path, split="check")
    sample = random.Random(0).sample(queries, min(count, len(queries)))
    with pin_to_one_core():
        summary = summarize_outcomes(list(run_queries(library, sample)))
    assert not summary.errors, f"{summary.errors} queries failed"
    name = f"`{path.name.split('.')[0]}`, {len(sample)} queries"
    yield f"{name}: median", f"{summary.median_ms:.1f} ms"
    yield f"{name}: p99", f"{summary.p99_ms:.1f} ms"
    yield (
        f"{name}: top 1, top 10",
        f"{summary.get_top_k_accuracy(1):.3f}, {summary.get_top_k_accuracy(10):.3f}",
    )


def measure_changes(library):
    """Yield the time until another reader finds an added song, and the duration of a removal."""
    add_latencies_s, remove_latencies_s = [], []
    with tempfile.TemporaryDirectory() as directory, Library(library.folder) as reader:
        for seed in range(3):
            path = Path(directory, f"New song {seed}.mid")
            path.write_bytes(generate_random_song(seed))
            hum = encode_wav(synthesize_hum(read_midi(path.read_bytes()).lines[0].melody, seconds=8), 16000)
            start_s = time.perf_counter()
            [added] = library.add(path)
            try:
                assert reader.search(hum).results[0].id == added.id, "the new song was not found"
                add_latencies_s.append(time.perf_counter() - start_s)
            finally:
                remove_latencies_s.append(measure_duration(lambda added=added: library.remove(added.id)))
            assert added.id not in [match.id for match in reader.search(hum).results]
    yield (
        "Until an added song is found: median, worst",
        f"{np.median(add_latencies_s):.2f}, {max(add_latencies_s):.2f} s",
    )
    yield (
        "Until a removed song is gone: median, worst",
        f"{np.median(remove_latencies_s):.2f}, {max(remove_latencies_s):.2f} s",
    )


def measure_library(directory, arguments):
    if not arguments.skip_rebuild:
        yield from measure_build(directory)
    with Library(directory) as library:
        yield from measure_size(library)
        for path in arguments.queries:
            yield from measure_queries(library, path, arguments.sample)
        yield from measure_changes(library)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    parser.add_argument("--queries", nargs="+", type=Path, required=True, help="CSV files with a check split")
    parser.add_argument("--sample", type=int, default=100, help="queries from each file")
    parser.add_argument("--skip-rebuild", action="store_true")
    arguments = parser.parse_args()
    print(
        format_markdown_table(
            {directory.name: dict(measure_library(directory, arguments)) for directory in arguments.libraries}
        )
    )


if __name__ == "__main__":
    main()
