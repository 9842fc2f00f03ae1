"""Measure how often `similar` ranks another version of a song first, and its latency."""

import argparse
import random
from pathlib import Path

import numpy as np
from timing import measure_duration, print_metric, run_humdex

from humdex import Library
from humdex.core.clustering import find_groups
from humdex.ingest.csv_tables import read_table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument(
        "versions", type=Path, help="a table whose `answers` and `ignore` are titles of one song"
    )
    parser.add_argument("--sample", type=int, default=20, help="songs to time")
    arguments, versions_by_title = parser.parse_args(), {}
    for row in read_table(arguments.versions, required=["answers", "ignore"]):
        titles = {*row["answers"].split("|"), *row["ignore"].split("|")}
        for title in titles:
            versions_by_title.setdefault(title, set()).update(titles - {title})
    with Library(arguments.library) as library:
        songs = library.songs()
        matches_by_title = {
            song.title: library.similar(song.id) for song in songs if song.title in versions_by_title
        }
        is_top_correct = [
            bool(matches) and matches[0].title in versions_by_title[title]
            for title, matches in matches_by_title.items()
        ]
        print_metric(
            f"Another version first, of {len(matches_by_title)} among {len(songs):,}",
            np.mean(is_top_correct),
            "",
        )
        unrelated_matches = [
            match
            for title, matches in matches_by_title.items()
            for match in matches
            if match.title not in versions_by_title[title]
        ]
        print_metric("Other songs listed", len(unrelated_matches), "")
        sample = random.Random(0).sample(songs, arguments.sample)
        grouping_s = measure_duration(lambda: find_groups(sample, library.similar, None)) / len(sample)
        print_metric("Grouping, for each song", grouping_s, "s")
    times_s = [
        measure_duration(lambda song=song: run_humdex("similar", song.id, "--library", arguments.library))
        for song in sample[:5]
    ]
    print_metric("humdex similar ID, whole process: the longest of five", max(times_s), "s")


if __name__ == "__main__":
    main()
