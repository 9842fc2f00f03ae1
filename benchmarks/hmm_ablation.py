"""Measure the HMM's top-1 accuracy with one component toggled at a time, among DTW's best candidates.

LIBRARY is a manifest of audio files. QUERIES is a table for `humdex evaluate`, whose `check` split is unused.
"""

import argparse
import csv
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import get_args

import numpy as np

from humdex.audio.decode import read_mono
from humdex.audio.wav import encode_wav
from humdex.core.limits import MAX_QUERY_S, MAX_RECORDING_S
from humdex.index.segment import IndexedLine, LiveSegment, build_segment
from humdex.ingest.tunes import read_tunes
from humdex.match.hmm.rescoring import rescore_candidates
from humdex.match.hmm.variants import HUM_VARIANT, PAPER_VARIANT, PLAIN_VARIANT, RECORDING_VARIANT, Variant
from humdex.match.methods.cost_ranked import DtwStrategy
from humdex.match.passes import run_pass
from humdex.match.search import search_songs
from humdex.match.strategy import StoredLine
from humdex.melody.codec import encode_melody
from humdex.melody.line import AnalysedContour, Tune
from humdex.pitch.harmonic_sums import HarmonicAnalyzer
from humdex.results import Extractor

CANDIDATE_COUNT = 8
RATE_HZ = 16000
VARIANTS = {
    "Plain": PLAIN_VARIANT,
    "Without pitch derivatives": Variant(deltas=0),
    "Without the pause feature": Variant(pauses=0),
    "Without onsets": Variant(onsets=0),
    "With energy": Variant(energy=PAPER_VARIANT.energy),
    "With the harmonic sum": Variant(harmonics=PAPER_VARIANT.harmonics),
    "With quantisation": Variant(quantized=True),
    "With the key from the mean pitch": Variant(mean_key=True),
    "With eighth notes": Variant(eighth_notes=True),
    "With Baum-Welch": Variant(mixtures=PAPER_VARIANT.mixtures),
    "With energy and Baum-Welch": HUM_VARIANT,
    "For analysed recordings": RECORDING_VARIANT,
    "The paper's": PAPER_VARIANT,
}


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [row | {"path": path.parent / row["path"]} for row in csv.DictReader(file)]


def mix_with_backing(rows, backings, directory):
    """Yield `rows` with each reference mixed at equal power with the middle of one of `backings`."""
    for number, row in enumerate(rows):
        voice = read_mono(row["path"], RATE_HZ, max_s=MAX_RECORDING_S)
        backing = read_mono(backings[number % len(backings)], RATE_HZ, max_s=MAX_RECORDING_S)
        backing = np.resize(np.roll(backing, len(backing) // 2), len(voice))
        mix, path = voice / voice.std() + backing / backing.std(), directory / f"{number}.wav"
        path.write_bytes(encode_wav(mix / np.abs(mix).max(), RATE_HZ))
        yield row | {"path": path, "kind": "song"}


def analyse_melody(melody, path):
    """Return `melody` with the harmonic sums and beats of the audio at `path`."""
    if isinstance(melody, AnalysedContour):
        return melody
    analyser = HarmonicAnalyzer(RATE_HZ)
    analyser.add_samples(read_mono(path, RATE_HZ, max_s=MAX_RECORDING_S))
    return analyser.annotate_contour(melody)


def build_index(rows, extractor):
    """Return the pass runner, the stored lines, and the titles indexed by song key."""
    titles, indexed_lines, stored_lines = list(dict.fromkeys(row["title"] for row in rows)), [], []
    for row in rows:
        key, (tune,) = titles.index(row["title"]), read_tunes(row["path"], row["kind"], extractor)
        for line in tune.lines if isinstance(tune, Tune) else ():
            blob = encode_melody(analyse_melody(line.melody, row["path"]))
            stored_lines.append(StoredLine(len(indexed_lines), key, row["kind"] == "hum", blob))
            indexed_lines.append(IndexedLine(len(indexed_lines), key, line))
    segment = LiveSegment(build_segment(indexed_lines), np.ones(len(indexed_lines), bool))
    return partial(run_pass, [segment]), stored_lines, np.array(titles)


def score_variants(run_index_pass, stored_lines, titles, query, duration_s):
    """Return, for DTW and then each variant, whether its top song is an answer of `query`."""
    passes = []

    @cache
    def read_take(rate_hz):
        return read_mono(query["path"], rate_hz, max_s=MAX_QUERY_S)[: int(duration_s * rate_hz)]

    def record_pass(read_take, hum, alignments):
        passes.append((hum, alignments))
        return alignments

    search_songs(run_index_pass, [read_take], top=1, strategy=DtwStrategy(rescore=record_pass))
    if not passes:
        return [False] * (1 + len(VARIANTS))
    hum, alignments = passes[0]
    alignments = alignments.select_rows(
        np.flatnonzero(~np.isin(titles[alignments.song_key], query["ignore"].split("|")))
    )
    alignments = alignments.select_rows(np.argsort(alignments.cost)[:CANDIDATE_COUNT])
    rescored = [
        rescore_candidates(lambda _: stored_lines, read_take, hum, alignments, variant=variant)
        for variant in VARIANTS.values()
    ]
    answers = query["answers"].split("|")
    return [titles[result.song_key[result.cost.argmin()]] in answers for result in (alignments, *rescored)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for table in ("library", "queries"):
        parser.add_argument(table, metavar=table.upper(), type=Path)
    parser.add_argument("--extractor", choices=get_args(Extractor), default="best")
    parser.add_argument("--backing", type=Path, help="a directory of backing tracks for the references")
    parser.add_argument("--seconds", type=float, default=MAX_QUERY_S, help="cut the queries to this length")
    parser.add_argument("--every", type=int, default=1, help="take every Nth query")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = read_rows(arguments.library)
        if arguments.backing:
            rows = list(mix_with_backing(rows, sorted(arguments.backing.iterdir()), Path(directory)))
        library = build_index(rows, arguments.extractor)
    queries = [row for row in read_rows(arguments.queries) if row["split"] != "check"][:: arguments.every]
    is_correct = [score_variants(*library, query, arguments.seconds) for query in queries]
    for name, top1 in zip(["DTW", *VARIANTS], np.mean(is_correct, axis=0), strict=True):
        print(f"{top1:.3f} of {len(is_correct)}  {name}")


if __name__ == "__main__":
    main()
