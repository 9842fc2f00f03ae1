"""`search` and `listen`."""

import pytest
from matplotlib.image import imread
from support import fake_microphone

from humdex.results import Match, SearchResult
from humdex_client.cli.search_results import print_search_result


def test_json_has_one_record_for_each_file_in_order(run_json, library, hum_path, silence_path, tmp_path):
    (tmp_path / "invalid.wav").write_text("not audio")
    files = [
        f"{tmp_path}/./hum.wav",
        *map(str, [tmp_path / "invalid.wav", tmp_path / "missing.wav", tmp_path, silence_path]),
    ]
    records = run_json("search", *files, exit_code=1)
    assert [record["query"] for record in records] == files
    assert [record["status"] for record in records] == ["match", "error", "error", "error", "no_melody"]
    assert [bool(record.get("error")) for record in records] == [False, True, True, True, False]


def test_top_limits_the_match_count(run_json, library, hum_path):
    assert len(run_json("search", hum_path, "--top", 2)[0]["results"]) <= 2


def test_json_describes_the_match(run_json, library, hum_path):
    [record] = run_json("search", hum_path)
    match = record["results"][0]
    assert (
        " ".join(match) == "id title artist kind confidence start_s end_s transpose tempo_ratio "
        "album reference path offset_s hum_reference takes external_id metadata confirmed_hum_id"
    )
    assert (match["title"], match["kind"]) == ("Bravo", "ringtone")
    assert match["tempo_ratio"] == pytest.approx(1.1, abs=0.15)
    assert match["transpose"] == pytest.approx(-20, abs=1)
    assert match["confidence"] == round(match["confidence"], 3)
    assert record["timings_ms"]["total"] > 0


def test_text_output_reports_a_match(run_cli, library, hum_path):
    assert "Match: Bravo" in run_cli("search", hum_path).stdout


def test_text_output_reports_silence(run_cli, library, silence_path):
    assert "No melody heard" in run_cli("search", silence_path).stdout


def test_unsure_result_prints_advice_and_matches(capsys):
    match = Match("a1", "Alpha", "", "song", 0.31, 59.7, 65, -0.01, 1)
    print_search_result("hum.wav", SearchResult("unsure", (match,)))
    stdout = capsys.readouterr().out
    assert "Not sure" in stdout
    assert "Hum or type more of the tune" in stdout
    assert stdout.splitlines()[-1].split() == ["1", "Alpha", "31%", "1:00-1:05", "+0.0", "1.00x", "a1"]


def test_plot_draws_the_hum_and_the_melody(run_cli, library, hum_path, tmp_path):
    run_cli("search", hum_path, "--plot", tmp_path / "match.png")
    red, green, blue = imread(tmp_path / "match.png")[..., :3].T
    assert (red - green > 0.5).sum() > 1000, "the hum"
    assert (blue - red > 0.2).sum() > 1000, "the melody"


def test_plot_is_not_written_for_silence(run_cli, library, silence_path, tmp_path):
    assert "was not written" in run_cli("search", silence_path, "--plot", tmp_path / "match.png").stderr
    assert not (tmp_path / "match.png").exists()


def test_plot_rejects_several_queries(run_cli, library, hum_path, tmp_path):
    result = run_cli("search", hum_path, hum_path, "--plot", tmp_path / "match.png", exit_code=2)
    assert "one search" in result.stderr
    assert not (tmp_path / "match.png").exists()


@pytest.mark.parametrize("command", [["search", "hum.wav"], ["listen"]], ids=" ".join)
def test_hint_rejects_another_method(run_cli, library, command):
    result = run_cli(*command, "--hint", "bravo", "--method", "dtw", exit_code=2)
    assert "only with --method best" in result.stderr


def test_stdin_accepts_audio_or_notation(run_json, library, hum_path, tunes_directory):
    for path in (hum_path, tunes_directory / "Bravo.rtttl"):
        [record] = run_json("search", "-", stdin=path.read_bytes())
        assert (record["query"], record["results"][0]["title"]) == ("-", "Bravo")


def test_typed_notes_find_the_song(run_json, library, tunes_directory):
    rtttl_notes = (tunes_directory / "Alpha.rtttl").read_text().split(":")[2].split(",")
    notes = " ".join(note[1].upper() for note in rtttl_notes[:12])
    [record] = run_json("search", "--notes", notes)
    assert (record["query"], record["status"], record["results"][0]["title"]) == (notes, "match", "Alpha")


def test_from_and_to_select_a_time_range(run_json, library, tunes_directory):
    [record] = run_json("search", tunes_directory / "Alpha.rtttl", "--from", "0:05", "--to", 11.5)
    assert 4.5 < record["results"][0]["start_s"] < 5.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give a FILE, or --notes"),
        (("--notes", "la la la"), "no note"),
        (("x", "--from", "soon"), "as in 75 or 1:15"),
        (("x", "--from", 9, "--to", 3), "before it ends"),
    ],
)
def test_invalid_query_is_a_usage_error(run_cli, library, arguments, message):
    assert message in run_cli("search", *arguments, exit_code=2).stderr


def test_listen_searches_with_the_recording(run_json, library, hum_samples, monkeypatch):
    fake_microphone.install_microphone(monkeypatch, hum_samples)
    [record] = run_json("listen")
    assert record["results"][0]["title"] == "Bravo"


def test_listen_records_nothing_without_a_library(run_cli, hum_samples, monkeypatch):
    streams = fake_microphone.install_microphone(monkeypatch, hum_samples)
    assert "no library" in run_cli("listen", exit_code=1).stderr
    assert streams == []


def test_list_devices_prints_each_microphone(run_cli, library, hum_samples, monkeypatch):
    fake_microphone.install_microphone(monkeypatch, hum_samples, names=("Built in", "USB"))
    assert run_cli("listen", "--list-devices").stdout == "1: Built in (default)\n2: USB\n"


def test_unknown_device_error_lists_the_microphones(run_cli, library, hum_samples, monkeypatch):
    fake_microphone.install_microphone(monkeypatch, hum_samples, names=("Built in", "USB"))
    assert "\n  2: USB" in run_cli("listen", "--device", "webcam", exit_code=1).stderr
