"""Compare the latency and accuracy of humdex and another engine, on the same queries and one core."""

import argparse
import re
import shlex
import subprocess
import tempfile
import time

import librosa
import numpy as np
from timing import pin_to_one_core

from humdex import Library, read_manifest
from humdex.audio.decode import read_mono
from humdex.evaluation import read_queries, score_result, summarize_outcomes
from humdex.notation.reader import read_notation
from humdex.results import Match, SearchResult

BASELINE_RATE_HZ = 8000
BASELINE_HOP_SAMPLES = 512


def create_command_engine(command, title_pattern):
    """Return a search function that runs `command` and extracts titles with `title_pattern`."""

    def search(path):
        argv = [word.replace("{}", str(path)) for word in shlex.split(command)]
        output = subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=600).stdout
        return re.findall(title_pattern, output, re.MULTILINE)

    return search


def create_baseline_engine(sources):
    """Return a search function over `sources`: pYIN, then subsequence DTW on median-centred pitch."""
    frame_s = BASELINE_HOP_SAMPLES / BASELINE_RATE_HZ
    contours = (read_notation(source.path)[0].lines[0].melody.to_contour(frame_s).pitch for source in sources)
    tunes = [pitch[pitch > 0] - np.median(pitch[pitch > 0]) for pitch in contours]

    def search(path):
        samples = read_mono(path, BASELINE_RATE_HZ, max_s=60)
        f0_hz = librosa.pyin(
            samples,
            fmin=65,
            fmax=1000,
            sr=BASELINE_RATE_HZ,
            frame_length=512,
            hop_length=BASELINE_HOP_SAMPLES // 2,
        )[0]
        hum = librosa.hz_to_midi(f0_hz[np.isfinite(f0_hz)][::2])
        if not len(hum):
            return []
        distances = (np.abs(hum[:, None] - np.median(hum) - tune) for tune in tunes)
        costs = [
            librosa.sequence.dtw(C=distance, subseq=True, backtrack=False)[-1].min() for distance in distances
        ]
        return [sources[index].title for index in np.argsort(costs)[:20]]

    return search


def run_timed_query(search, query):
    """Return the outcome of `search` for `query`, with its wall-clock time."""
    start_s = time.perf_counter()
    titles = search(query.path)
    timings_ms = {"total": 1000 * (time.perf_counter() - start_s)}
    matches = tuple(Match("", title, "", "song", 0, 0, 0, 0, 1) for title in titles)
    return score_result(query, SearchResult("unsure", matches, timings_ms), [])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="the library, with titles")
    parser.add_argument("queries", help="a table as for `humdex evaluate`")
    parser.add_argument("--peer", help="a command that prints ranked titles; {} stands for the hum's file")
    parser.add_argument("--titles", default=r"^(.+)$", help="a pattern that picks the titles from its output")
    parser.add_argument("--recipe", action="store_true", help="also time pYIN with subsequence DTW")
    parser.add_argument("--split")
    parser.add_argument("--every", type=int, default=1, help="use every Nth query")
    arguments = parser.parse_args()
    sources, queries = (
        read_manifest(arguments.manifest),
        read_queries(arguments.queries, split=arguments.split)[:: arguments.every],
    )
    with tempfile.TemporaryDirectory() as directory, Library(directory) as library:
        library.add(sources)
        engines = {"humdex": lambda path: [match.title for match in library.search(path, top=20).results]}
        if arguments.peer:
            engines["peer"] = create_command_engine(arguments.peer, arguments.titles)
        if arguments.recipe:
            engines["pYIN and DTW"] = create_baseline_engine(sources)
        summaries = {}
        with pin_to_one_core():
            for name, search in engines.items():
                search(queries[0].path)
                summaries[name] = summarize_outcomes([run_timed_query(search, query) for query in queries])
    print(f"{len(queries)} queries\n")
    print("| Engine | Median ms | Against humdex | Top-1 | Top-10 |\n|---|---|---|---|---|")
    for name, summary in summaries.items():
        ratio = summary.median_ms / summaries["humdex"].median_ms
        top1, top10 = summary.get_top_k_accuracy(1), summary.get_top_k_accuracy(10)
        print(f"| {name} | {summary.median_ms:.1f} | {ratio:.1f}x | {top1:.3f} | {top10:.3f} |")


if __name__ == "__main__":
    main()
