"""The estimate of an import's remaining time."""

from types import SimpleNamespace

import pytest

from humdex.ingest.progress import collect_results
from humdex.results import AddResult

SONG_BYTES = 8_000_000
SONG_S = 3.0
RINGTONE_S = 0.004


@pytest.fixture
def measure_ratios(tmp_path, monkeypatch):
    """A function that simulates an import and returns each estimate divided by the true remaining time.

    Each of its `files` is (name, size in bytes, processing time in seconds, status).
    """

    def simulate_import(*files):
        clock, paths, estimates_s = SimpleNamespace(now_s=0.0), [], []
        monkeypatch.setattr("humdex.ingest.progress.time", SimpleNamespace(monotonic=lambda: clock.now_s))
        for name, size_bytes, _, _ in files:
            paths.append(tmp_path / name)
            with paths[-1].open("wb") as file:
                file.truncate(size_bytes)

        def generate_results():
            for name, _, elapsed_s, status in files:
                clock.now_s += elapsed_s
                yield [AddResult(name, status)]

        collect_results(
            generate_results(),
            paths,
            None,
            lambda remaining_s: estimates_s.append((clock.now_s, remaining_s)),
        )
        assert estimates_s[-1][1] == pytest.approx(0, abs=1e-6)
        return [remaining_s / (clock.now_s - time_s) for time_s, remaining_s in estimates_s[:-1]]

    return simulate_import


SONGS = [("a.mp3", SONG_BYTES, SONG_S, "added")] * 30
RINGTONES = [("a.rtttl", 200, RINGTONE_S, "added")] * 300


@pytest.mark.parametrize(
    "files",
    [RINGTONES + SONGS, SONGS + RINGTONES, [("a.WAV", 7 * SONG_BYTES, SONG_S, "added")] * 30 + SONGS],
    ids=["tiny first", "tiny last", "uncompressed first"],
)
def test_every_estimate_is_within_a_factor_of_two(measure_ratios, files):
    assert all(0.5 < ratio < 2 for ratio in measure_ratios(*files))


def test_skipped_files_do_not_lower_the_estimate(measure_ratios):
    ratios = measure_ratios(*[("old.mp3", SONG_BYTES, 0.001, "skipped")] * 200, *SONGS)
    assert all(0.5 < ratio < 2 for ratio in ratios[200:])


def test_the_estimate_adapts_to_a_slow_machine(measure_ratios):
    assert measure_ratios(*[("a.mp3", SONG_BYTES, 10 * SONG_S, "added")] * 100)[50] == pytest.approx(
        1, abs=0.1
    )


def test_add_and_extract_report_an_estimate_for_every_file(library, ringtones):
    add_estimates_s, extract_estimates_s = [], []
    library.add(
        [ringtones.write_tune(1), ringtones.path / "missing.mp3", ringtones.write_tune(2)],
        time_left=add_estimates_s.append,
    )
    library.extract_again(time_left=extract_estimates_s.append)
    assert (len(add_estimates_s), len(extract_estimates_s)) == (4, 3)
    assert min(add_estimates_s[0], extract_estimates_s[0]) > 0
