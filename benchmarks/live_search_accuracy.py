"""Compare the accuracy of live search with that of one search of the whole hum."""

import argparse
from pathlib import Path

import numpy as np
from timing import format_markdown_table

from humdex import Library
from humdex.evaluation import read_queries, score_result, summarize_outcomes


def compute_metrics(queries, results):
    summary = summarize_outcomes(
        [score_result(query, result, []) for query, result in zip(queries, results, strict=True)]
    )
    heard_s = [result.heard_s or np.nan for result in results]
    matched_s = [
        duration_s for duration_s, result in zip(heard_s, results, strict=True) if result.status == "match"
    ]
    return {
        "Hums": len(queries),
        "Top-1": f"{summary.get_top_k_accuracy(1) or 0:.3f}",
        "Match": f"{summary.match_share:.3f}",
        "Precision": f"{summary.match_precision or 0:.3f}",
        "Median heard, of the matches and of all": f"{np.median(matched_s or np.nan)}, {np.median(heard_s)}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("queries", type=Path, help="a table as for `humdex evaluate`")
    parser.add_argument("--split")
    parser.add_argument("--absent", action="store_true", help="exclude each hum's correct song")
    arguments, table = parser.parse_args(), {}
    queries = read_queries(arguments.queries, split=arguments.split)
    with Library(arguments.library) as library:
        ids_by_title = {song.title: song.id for song in library.songs()}
        for name, is_live in (("Whole", False), ("Live", True)):
            results = []
            for query in queries:
                titles = query.ignore | query.answers if arguments.absent else query.ignore
                excluded_ids = [ids_by_title[title] for title in titles & ids_by_title.keys()]
                results.append(library.search(query.path, live=is_live, without=excluded_ids))
            table[name] = compute_metrics(queries, results)
    print(format_markdown_table(table, arguments.queries.name))


if __name__ == "__main__":
    main()
