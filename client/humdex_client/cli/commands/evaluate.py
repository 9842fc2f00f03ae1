"""`humdex evaluate`."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from humdex.results import Method
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import add_library_options, json_option, method_option, plot_option
from humdex_client.cli.output_files import validate_output_paths
from humdex_client.cli.table import print_table
from humdex_client.cli.terminal import create_progress_bar, print_json, print_stderr

if TYPE_CHECKING:
    from humdex.evaluation import Summary

REPORTED_RANKS = (1, 2, 3, 5, 10, 20)  # The usual cut-offs, up to the last rank that evaluation records.


@click.command("evaluate")
@click.argument(
    "queries_path", metavar="QUERIES.csv", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--split", metavar="NAME", help="Use only the rows of this split.")
@plot_option(help="Draw the inclusion rate.")
@method_option
@json_option
@add_library_options
def evaluate_queries(
    queries_path: Path,
    split: str | None,
    plot_path: Path | None,
    method: Method,
    as_json: bool,
    location: LibraryLocation,
) -> None:
    """Measure accuracy on hums whose songs are known.

    QUERIES.csv has the columns path, answers and optionally ignore and split. A path is relative to
    the table. `answers` holds the correct titles and `ignore` those to exclude from the ranking, each
    separated by `|`.

    \b
    Example:
      humdex evaluate queries.csv --split check --plot inclusion.png
    """
    from humdex import evaluation

    queries = evaluation.read_queries(queries_path, split=split)
    validate_output_paths({"--plot": plot_path}, [queries_path, *(query.path for query in queries)])
    with open_library(location) as library, create_progress_bar() as bar:
        unanswerable_queries = evaluation.find_unanswerable_queries(library, queries)
        outcomes = list(
            bar.track(evaluation.run_queries(library, queries, method), len(queries), description="Searching")
        )
    failures = [outcome for outcome in outcomes if outcome.error is not None]
    for outcome in failures:
        print_stderr(f"Failed: {outcome.query.path}: {outcome.error}", color="red")
    if unanswerable_queries:
        print_stderr(
            f"For {len(unanswerable_queries):,} of the queries no answer is a title in the library, "
            f"such as {min(unanswerable_queries[0].answers)!r}. They count as misses.",
            color="yellow",
        )
    summaries = evaluation.summarize_splits(outcomes)
    if isinstance(location, str):  # A server does not return its shortlist.
        summaries = [replace(summary, shortlist_recall=None) for summary in summaries]
    if as_json:
        print_json(*map(_build_json_record, summaries))
    else:
        _print_summaries(summaries)
    if plot_path:
        evaluation.plot_inclusion(summaries, plot_path)
        print_stderr(f"Wrote the plot to {plot_path}.")
    sys.exit(1 if failures else 0)


def _build_json_record(summary: Summary) -> dict[str, object]:
    metrics = asdict(summary)
    del metrics["inclusion"]
    return metrics | {f"top{rank}": summary.get_top_k_accuracy(rank) for rank in REPORTED_RANKS}


def _print_summaries(summaries: list[Summary]) -> None:
    columns = [_format_metrics(summary) for summary in summaries]
    splits = [summary.split for summary in summaries]
    rows = [(label, *(column[label] for column in columns)) for label in columns[0]]
    print_table(("", *splits), rows, no_wrap=splits)


def _format_metrics(summary: Summary) -> dict[str, str]:
    def format_metric(value: float | None, format_spec: str = ".3f") -> str:
        return "-" if value is None else format(value, format_spec)

    return {
        "Queries": format_metric(summary.queries, ","),
        "Errors": format_metric(summary.errors, ","),
        **{f"Top-{rank}": format_metric(summary.get_top_k_accuracy(rank)) for rank in REPORTED_RANKS},
        "MRR": format_metric(summary.mrr),
        "Shortlist recall": format_metric(summary.shortlist_recall),
        "Share called a match": format_metric(summary.match_share),
        "Precision of a match": format_metric(summary.match_precision),
        "Median time (ms)": format_metric(summary.median_ms, ".1f"),
        "p99 time (ms)": format_metric(summary.p99_ms, ".1f"),
    }
