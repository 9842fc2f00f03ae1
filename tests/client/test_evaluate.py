"""`evaluate`."""

import re

import pytest

pytestmark = pytest.mark.usefixtures("library", "hum_path")


@pytest.fixture
def queries_path(tmp_path):
    path = tmp_path / "queries.csv"
    path.write_text("path,answers,ignore,split\nhum.wav,X|Bravo,,tune\nhum.wav,Delta,,check\n")
    return path


def test_each_split_is_scored(run_json, queries_path):
    records = run_json("evaluate", queries_path)
    assert [(record["split"], record["top1"], record["shortlist_recall"]) for record in records] == [
        ("check", 0, 0),
        ("tune", 1, 1),
        ("all", 0.5, 0.5),
    ]


def test_plot_is_a_png(run_json, queries_path, tmp_path):
    run_json("evaluate", queries_path, "--plot", tmp_path / "curve.png")
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_unknown_answer_is_reported_and_counts_as_a_miss(run_cli, queries_path):
    result = run_cli("evaluate", queries_path, "--split", "check")
    assert re.search(r"Top-1 +0\.000\n", result.stdout)
    assert "'Delta'" in result.stderr


def test_missing_file_counts_as_an_error(run_json, queries_path):
    queries_path.write_text("path,answers\nmissing.wav,Bravo\nhum.wav,Bravo\n")
    [record] = run_json("evaluate", queries_path, exit_code=1)
    assert (record["queries"], record["errors"], record["top1"]) == (2, 1, 0.5)
