"""Accuracy of a library on labelled hums.

Songs are identified by case-insensitive title. A query without answers represents a song that is not in
the library: it counts towards the share and precision of `match`, but not towards the rank metrics.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Protocol

import numpy as np

from humdex.core.errors import InputError
from humdex.core.limits import MAX_RESULTS
from humdex.ingest.csv_tables import read_table
from humdex.ingest.sources import resolve_cell_path
from humdex.results import Method, SearchResult, Song, Status
from humdex.text.normalization import normalize_text

MAX_RANK = 20
ALL_SPLITS = "all"


class Searchable(Protocol):
    """The methods of a local or remote library that evaluation calls."""

    def songs(self) -> list[Song]: ...

    def search_with_shortlist(
        self, query: Path, *, top: int, method: Method
    ) -> tuple[SearchResult, list[str]]: ...


@dataclass(frozen=True)
class Query:
    """A labelled hum. `answers` are the correct titles. Titles in `ignore` are removed from the ranking."""

    path: Path
    answers: frozenset[str]
    ignore: frozenset[str] = frozenset()
    split: str = ALL_SPLITS


@dataclass(frozen=True)
class Outcome:
    """The scored result of one query. `rank` is 1-based, or None if no answer is within `MAX_RANK`."""

    query: Query
    status: Status
    rank: int | None
    shortlisted: bool
    time_ms: float | None
    error: str | None = None


@dataclass(frozen=True)
class Summary:
    """The metrics of one split. A metric is None if no query contributes to it."""

    split: str
    queries: int
    errors: int
    inclusion: tuple[float, ...]
    mrr: float | None
    shortlist_recall: float | None
    match_share: float | None
    match_precision: float | None
    median_ms: float | None
    p99_ms: float | None

    def get_top_k_accuracy(self, rank: int) -> float | None:
        """Return the fraction of queries with an answer among the first `rank` songs."""
        return self.inclusion[rank - 1] if self.inclusion else None


def read_queries(path: str | Path, *, split: str | None = None) -> list[Query]:
    """Read the queries of `split`, by default all, from the CSV file at `path`.

    The columns are `path`, `answers`, and optionally `ignore` and `split`.
    """
    queries = []
    split_names = {ALL_SPLITS: ALL_SPLITS}
    for row in read_table(path, required=["path", "answers"]):
        if not row["path"]:
            raise InputError(f"{path}: the row with the answers {row['answers']!r} has no path.")
        hum_path = resolve_cell_path(Path(path).parent, row["path"])
        name = row.get("split") or ALL_SPLITS
        name = split_names.setdefault(_fold_name(name), name)
        queries.append(
            Query(hum_path, _parse_titles(row["answers"]), _parse_titles(row.get("ignore", "")), name)
        )
    if not queries:
        raise InputError(f"{path} lists no queries.")
    selected_split = ALL_SPLITS if split is None else split_names.get(_fold_name(split))
    selected_queries = [query for query in queries if selected_split in (ALL_SPLITS, query.split)]
    if not selected_queries:
        splits = ", ".join(sorted({query.split for query in queries}))
        raise InputError(f"{path} has no split named {split!r}. It has: {splits}.")
    return selected_queries


def find_unanswerable_queries(library: Searchable, queries: Iterable[Query]) -> list[Query]:
    """Return the `queries` that have answers, none of which is a title in `library`."""
    titles = {_fold_name(song.title) for song in library.songs()}
    return [query for query in queries if query.answers and titles.isdisjoint(map(_fold_name, query.answers))]


def run_queries(library: Searchable, queries: Sequence[Query], method: Method = "best") -> Iterator[Outcome]:
    """Search `library` with `method` and yield the outcome of each of `queries`."""
    if queries:
        _run_query(library, queries[0], method)  # A warm-up, which excludes start-up from the timings.
    for query in queries:
        yield _run_query(library, query, method)


def _run_query(library: Searchable, query: Query, method: Method) -> Outcome:
    """Return the outcome of `query`. An `InputError` gives the status "error"."""
    top = min(MAX_RANK + len(query.ignore), MAX_RESULTS)
    try:
        return score_result(query, *library.search_with_shortlist(query.path, top=top, method=method))
    except InputError as error:
        return score_result(query, SearchResult("error", error=str(error)), [])


def score_result(query: Query, result: SearchResult, shortlist: Iterable[str]) -> Outcome:
    """Compare `result` with the answers of `query`. `shortlist` holds the titles that the index retrieved."""
    answer_titles, ignored_titles = set(map(_fold_name, query.answers)), set(map(_fold_name, query.ignore))
    titles = [_fold_name(match.title) for match in result.results]
    ranking = [title for title in titles if title not in ignored_titles][:MAX_RANK]
    rank = next((position for position, title in enumerate(ranking, 1) if title in answer_titles), None)
    shortlisted = not answer_titles.isdisjoint(map(_fold_name, shortlist))
    time_ms = None if result.status == "error" else result.timings_ms.get("total")
    return Outcome(query, result.status, rank, shortlisted, time_ms, result.error)


def summarize_outcomes(outcomes: Sequence[Outcome], split: str = ALL_SPLITS) -> Summary:
    """Return the metrics of `outcomes`, labelled as `split`."""
    answerable = [outcome for outcome in outcomes if outcome.query.answers]
    ranks = np.array([outcome.rank or np.inf for outcome in answerable])
    times_ms = [outcome.time_ms for outcome in outcomes if outcome.time_ms is not None]
    return Summary(
        split=split,
        queries=len(outcomes),
        errors=sum(outcome.status == "error" for outcome in outcomes),
        inclusion=tuple(float(np.mean(ranks <= depth)) for depth in range(1, MAX_RANK + 1))
        if answerable
        else (),
        mrr=_compute_mean(list(1 / ranks)),
        shortlist_recall=_compute_mean([outcome.shortlisted for outcome in answerable]),
        match_share=_compute_mean([outcome.status == "match" for outcome in outcomes]),
        match_precision=_compute_mean(
            [outcome.rank == 1 for outcome in outcomes if outcome.status == "match"]
        ),
        median_ms=float(np.median(times_ms)) if times_ms else None,
        p99_ms=float(np.percentile(times_ms, 99, method="higher")) if times_ms else None,
    )


def summarize_splits(outcomes: Sequence[Outcome]) -> list[Summary]:
    """Return a summary of each split and, if there are several, one of all `outcomes`."""
    splits: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        splits.setdefault(outcome.query.split, []).append(outcome)
    if len(splits) > 1:
        splits.pop(ALL_SPLITS, None)
        splits = dict(sorted(splits.items())) | {ALL_SPLITS: list(outcomes)}
    return [summarize_outcomes(split_outcomes, split) for split, split_outcomes in splits.items()]


def plot_inclusion(summaries: Iterable[Summary], output_path: Path) -> None:
    """Plot top-N accuracy against N, one curve per summary, as a PNG file at `output_path`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    curves = [summary for summary in summaries if summary.inclusion]
    if not curves:
        raise InputError("No query has an answer, so there is no inclusion rate to plot.")
    figure = Figure(figsize=(7, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    ranks = range(1, MAX_RANK + 1)
    for summary in curves:
        label = f"{summary.split} (n = {summary.queries:,})"
        axes.plot(ranks, summary.inclusion, marker="o", markersize=4, clip_on=False, label=label)
    axes.set(title="Inclusion rate", xlabel="Songs listed (N)", ylabel="Correct song among the first N")
    axes.set(
        xticks=[1, 2, 3, 5, 10, 15, 20], ylim=(max(0, min(curve.inclusion[0] for curve in curves) - 0.1), 1)
    )
    axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    axes.grid(alpha=0.3)
    for text in axes.legend(loc="lower right").get_texts():
        text.set_parse_math(False)
    figure.savefig(output_path, format="png")


def _parse_titles(cell: str) -> frozenset[str]:
    """Return the `|`-separated titles in `cell`, and the whole cell, since a title may contain `|`."""
    return frozenset(filter(None, map(normalize_text, [cell, *cell.split("|")])))


def _fold_name(name: str) -> str:
    """Return a title or split name in the form in which it is compared."""
    return normalize_text(name).casefold()


def _compute_mean(values: Sequence[float]) -> float | None:
    """Return the mean of `values`, or None if there are none."""
    return fmean(values) if values else None
