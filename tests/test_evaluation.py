"""The evaluation metrics, on rankings with known answers."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humdex import InputError
from humdex.evaluation import (
    Query,
    plot_inclusion,
    read_queries,
    score_result,
    summarize_outcomes,
    summarize_splits,
)
from humdex.results import Match, SearchResult


def build_result(*titles, status="unsure", time_ms=1.0):
    matches = tuple(Match(title, title, "", "song", 0.5, 0, 5, 0, 1) for title in titles)
    return SearchResult(status, matches, {"total": time_ms})


def score_ranking(ranking, answers, *, ignore="", status="unsure", split="all", shortlist="", time_ms=1.0):
    """Return the outcome of `ranking`. Each character of the string arguments is one title."""
    query = Query(Path("hum.wav"), frozenset(answers), frozenset(ignore), split)
    return score_result(query, build_result(*ranking, status=status, time_ms=time_ms), shortlist or ranking)


def test_rank_is_that_of_the_first_answer_among_songs_not_ignored():
    assert score_ranking("abcd", "dc").rank == 3
    assert score_ranking("abcd", "dc", ignore="a").rank == 2
    assert score_ranking("abcd", "z").rank is None
    assert score_ranking("a" * 20 + "b", "b").rank is None


def test_metrics_match_a_worked_example():
    summary = summarize_outcomes(
        [
            score_ranking("ab", "a", status="match", time_ms=10),
            score_ranking("ab", "b", status="match", time_ms=20),
            score_ranking("ab", "c", shortlist="abc", time_ms=90),
            score_ranking("", "a", status="error", time_ms=0),
        ]
    )
    assert (summary.queries, summary.errors) == (4, 1)
    assert (summary.get_top_k_accuracy(1), summary.get_top_k_accuracy(2), summary.get_top_k_accuracy(20)) == (
        0.25,
        0.5,
        0.5,
    )
    assert (summary.mrr, summary.shortlist_recall) == (0.375, 0.75)
    assert (summary.match_share, summary.match_precision) == (0.5, 0.5)
    assert (summary.median_ms, summary.p99_ms) == (20, 90)


def test_an_absent_song_counts_against_a_match_but_not_against_rank(tmp_path):
    absent_outcome = score_ranking("a", "", status="match")
    mixed_summary = summarize_outcomes([absent_outcome, score_ranking("a", "a", status="match")])
    assert (mixed_summary.get_top_k_accuracy(1), mixed_summary.match_precision) == (1, 0.5)
    absent_summary = summarize_outcomes([absent_outcome])
    assert (absent_summary.get_top_k_accuracy(1), absent_summary.mrr, absent_summary.match_share) == (
        None,
        None,
        1,
    )
    with pytest.raises(InputError, match="no inclusion rate"):
        plot_inclusion([absent_summary], tmp_path / "plot.png")


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        (["all", "all"], [("all", 2)]),
        (["check"], [("check", 1)]),
        (["tune", "all", "check", "tune"], [("check", 1), ("tune", 2), ("all", 4)]),
    ],
)
def test_each_split_is_summarized_and_several_also_together(splits, expected):
    summaries = summarize_splits([score_ranking("a", "a", split=split) for split in splits])
    assert [(summary.split, summary.queries) for summary in summaries] == expected


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.permutations("abcdef"), st.sampled_from("abcdefz")), min_size=1))
def test_inclusion_is_monotonic_and_bounds_the_mrr(cases):
    summary = summarize_outcomes([score_ranking(ranking, answer) for ranking, answer in cases])
    assert list(summary.inclusion) == sorted(summary.inclusion)
    assert (
        summary.get_top_k_accuracy(1)
        <= summary.mrr
        <= summary.get_top_k_accuracy(20)
        <= summary.shortlist_recall
    )


def test_a_spreadsheet_export_is_read(tmp_path):
    table = tmp_path / "queries.csv"
    table.write_text("Path;Answers;Split\r\na.wav;Fu\u0308r Elise | Two;check\r\nb.wav;;\r\n", "utf-8-sig")
    first, second = read_queries(table)
    assert first.path == tmp_path / "a.wav"
    assert {"Für Elise", "Two"} <= first.answers
    assert (second.answers, second.split) == (frozenset(), "all")
    assert read_queries(table, split="check") == [first]
    with pytest.raises(InputError, match="It has: all, check"):
        read_queries(table, split="chek")


def test_splits_and_titles_are_case_insensitive(tmp_path):
    table = tmp_path / "queries.csv"
    table.write_text("path,answers,ignore,split\na,ode TO joy,MINE,Check\nb,Two,,check\nc,Two,,ALL\n")
    queries = read_queries(table)
    assert [query.split for query in queries] == ["Check", "Check", "all"]
    assert read_queries(table, split="CHECK") == queries[:2]
    assert read_queries(table, split="All") == queries
    assert score_result(queries[0], build_result("Mine", "Ode to Joy"), []).rank == 1


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("path,answers\n", "no queries"), ("path\na.wav\n", "answers"), ("path,answers\n,Two\n", "no path")],
)
def test_an_invalid_table_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "queries.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_queries(tmp_path / "queries.csv")
