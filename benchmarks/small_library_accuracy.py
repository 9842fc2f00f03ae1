"""Measure the rate of `match` in libraries of a few MIDI files, with and without the hummed tune."""

import argparse
import random
from functools import partial
from pathlib import Path

import numpy as np
from timing import format_markdown_table

from humdex.evaluation import read_queries
from humdex.index.segment import IndexedLine, LiveSegment, build_segment
from humdex.library.takes import iter_take_prefixes, open_takes
from humdex.match.passes import run_pass
from humdex.match.search import search_songs
from humdex.melody.line import Line, SourceType
from humdex.notation.midi import read_midi
from humdex.validation.options import SearchOptions

LIBRARY_SIZES = (1, 10, 100)


def find_matched_key(tunes, query, is_live):
    """Return the index in `tunes` of the song that `query` matches, or None."""
    lines = [IndexedLine(key, key, Line(notes, SourceType.WRITTEN)) for key, notes in enumerate(tunes)]
    run_index_pass = partial(run_pass, [LiveSegment(build_segment(lines), np.ones(len(lines), bool))])
    [take] = open_takes(query.path, SearchOptions())
    results = (
        search_songs(run_index_pass, [prefix], top=1, is_partial_query=is_live)
        for prefix in (iter_take_prefixes(take) if is_live else [take])
    )
    return next((result.hits[0].song_key for result in results if result.status == "match"), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tunes", type=Path, help="a directory of MIDI files, named as the answers are")
    parser.add_argument("queries", type=Path, help="a table as for `humdex evaluate`")
    parser.add_argument("--every", type=int, default=2)
    parser.add_argument("--split", default="check")
    parser.add_argument("--live", action="store_true")
    arguments, rng, table = parser.parse_args(), random.Random(0), {}
    tunes = {
        path.stem.lower(): read_midi(path.read_bytes()).lines[0].melody
        for path in sorted(arguments.tunes.glob("*.mid"))
    }
    queries = read_queries(arguments.queries, split=arguments.split)[:: arguments.every]
    for size in LIBRARY_SIZES:
        keys_with_target, keys_without_target = [], []
        for query in queries:
            (answer,) = query.answers
            distractors = [
                tunes[name] for name in rng.sample([name for name in tunes if name != answer], size)
            ]
            keys_with_target.append(
                find_matched_key([tunes[answer], *distractors[1:]], query, arguments.live)
            )
            keys_without_target.append(find_matched_key(distractors, query, arguments.live))
        table[f"{size} songs"] = {
            "The correct song": f"{np.mean([key == 0 for key in keys_with_target]):.3f}",
            "A wrong song": f"{np.mean([bool(key) for key in keys_with_target]):.3f}",
            "Any song, if it is absent": f"{np.mean([key is not None for key in keys_without_target]):.3f}",
        }
    print(format_markdown_table(table, f"`match`, of {len(queries)} hums"))


if __name__ == "__main__":
    main()
