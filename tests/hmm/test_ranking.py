import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import soxr
from support.melodies import build_live_segment, generate_melody

from humdex import Library, Source
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.ingest.tunes import read_tunes
from humdex.match.hmm.models import train_model
from humdex.match.hmm.rescoring import rescore_candidates
from humdex.match.hmm.variants import HUM_VARIANT, PAPER_VARIANT, RECORDING_VARIANT
from humdex.match.methods import create_strategy
from humdex.match.methods.cost_ranked import DtwStrategy
from humdex.match.passes import run_pass
from humdex.match.search import search_songs
from humdex.match.strategy import StoredLine
from humdex.melody.codec import encode_melody
from humdex.melody.line import AnalysedContour
from humdex.pitch.hum import track_hum

TUNES = [generate_melody(seed) for seed in range(20)]


def synthesize_wav(tune, **hum_options):
    return encode_wav(synthesize_hum(tune, **hum_options), 16000)


def make_stored_hum(line_id, **hum_options):
    contour = track_hum(synthesize_hum(TUNES[0], seconds=7, seed=line_id, rate_hz=8000, **hum_options))
    return StoredLine(line_id, 0, True, encode_melody(contour))


@pytest.fixture(scope="module")
def same_passage_hums():
    return tuple(make_stored_hum(n, transpose=n - 4, tempo_ratio=0.8 + n / 20) for n in range(1, 8))


def test_hums_of_the_same_passage_train_a_model(same_passage_hums):
    trained = train_model(make_stored_hum(0), same_passage_hums, HUM_VARIANT).hmm
    assert trained.means.shape[1] == 4
    assert trained.deviations[..., 0].mean() < 0.9


def test_hums_of_other_passages_do_not_change_a_model(same_passage_hums):
    base_line = make_stored_hum(0)
    other_hums = tuple(make_stored_hum(n, start_s=3 * n) for n in range(8, 12))
    expected = train_model(base_line, same_passage_hums, HUM_VARIANT).hmm
    trained = train_model(base_line, same_passage_hums + other_hums, HUM_VARIANT).hmm
    assert np.array_equal(trained.means, expected.means)


@pytest.mark.parametrize("method", ["dtw", "hmm"])
def test_songs_are_ordered_by_the_matchers_cost(method):
    lines = [StoredLine(key, key, False, encode_melody(tune)) for key, tune in enumerate(TUNES)]
    samples = synthesize_hum(TUNES[7], start_s=17, transpose=-5.4, tempo_ratio=1.2)

    def take(rate_hz):
        return soxr.resample(samples, 16000, rate_hz)

    index, rescored = partial(run_pass, [build_live_segment(TUNES)]), []

    def record_costs(take, hum, alignments):
        rescored.append(
            rescore_candidates(lambda _: lines, take, hum, alignments) if method == "hmm" else alignments
        )
        return rescored[-1]

    result = search_songs(index, [take], top=20, strategy=DtwStrategy(rescore=record_costs))
    assert [hit.song_key for hit in result.hits] == rescored[0].song_key[
        np.argsort(rescored[0].cost)
    ].tolist()
    assert (result.hits[0].song_key, result.status) == (7, "match")


@pytest.fixture(scope="module")
def analysed_lines(tmp_path_factory):
    """The first three tunes as stored lines, read from audio by the extractor `hmm`."""
    tmp_path, lines = tmp_path_factory.mktemp("recordings"), []
    for key, tune in enumerate(TUNES[:3]):
        (tmp_path / "song.wav").write_bytes(synthesize_wav(tune, seconds=12, seed=key))
        lines.append(read_tunes(tmp_path / "song.wav", None, "hmm")[0].lines[0])
    return [StoredLine(key, key, False, encode_melody(line.melody)) for key, line in enumerate(lines)]


@pytest.fixture(scope="module")
def costs(analysed_lines):
    """Each song's cost for a hum of song 1, by variant and by method name."""
    samples, costs = synthesize_hum(TUNES[1], start_s=2, transpose=-3, seed=9), {}

    def record_costs(take, hum, alignments):
        for variant in (None, RECORDING_VARIANT, PAPER_VARIANT):
            rescored = rescore_candidates(lambda _: analysed_lines, take, hum, alignments, variant=variant)
            costs[variant] = rescored.cost[np.argsort(rescored.song_key)].tolist()
        for method in ("hmm", "hmm-paper"):
            rescored = create_strategy(method, lambda _: analysed_lines).rescore(take, hum, alignments)
            costs[method] = rescored.cost[np.argsort(rescored.song_key)].tolist()
        return alignments

    index = partial(run_pass, [build_live_segment(TUNES[:3])])
    search_songs(
        index, [partial(soxr.resample, samples, 16000)], top=3, strategy=DtwStrategy(rescore=record_costs)
    )
    return costs


def test_an_analysed_recording_uses_the_recording_variant(costs):
    assert costs[None] == costs[RECORDING_VARIANT] != costs[PAPER_VARIANT]


@pytest.mark.parametrize("variant", [None, PAPER_VARIANT])
def test_the_hummed_recording_has_the_lowest_cost(costs, variant):
    assert np.argmin(costs[variant]) == 1


@pytest.mark.parametrize(("method", "variant"), [("hmm", RECORDING_VARIANT), ("hmm-paper", PAPER_VARIANT)])
def test_the_method_name_selects_the_variant(costs, method, variant):
    assert costs[method] == costs[variant]


@pytest.mark.parametrize("method", ["hmm", "hmm-paper"])
def test_every_kind_of_reference_is_found_in_one_library(tmp_path, method):
    def write_wav(name, tune, **hum_options):
        (tmp_path / f"{name}.wav").write_bytes(synthesize_wav(tune, seconds=12, **hum_options))
        return tmp_path / f"{name}.wav"

    written = read_tunes(TUNES_PATH, None)[0]
    with Library(tmp_path / "library") as library:
        library.add(TUNES_PATH)
        library.add([Source(write_wav(n, TUNES[0], seed=n), title="hummed") for n in (1, 2, 3)], kind="hum")
        library.add(write_wav("paper", TUNES[1]), title="paper", extractor="hmm")
        for title, tune in (
            ("hummed", TUNES[0]),
            ("paper", TUNES[1]),
            (written.title, written.lines[0].melody),
        ):
            result = library.search(synthesize_wav(tune, start_s=2, transpose=-3, seed=9), method=method)
            assert result.results[0].title == title


def test_the_hmm_extractor_returns_an_analysed_contour(tmp_path):
    (tmp_path / "paper.wav").write_bytes(synthesize_wav(TUNES[1], seconds=12))
    assert isinstance(read_tunes(tmp_path / "paper.wav", None, "hmm")[0].lines[0].melody, AnalysedContour)


def test_the_default_method_imports_neither_the_hmm_nor_librosa(tmp_path):
    (tmp_path / "hum.wav").write_bytes(synthesize_wav(TUNES[0]))
    script = """
import sys
from pathlib import Path
from humdex import Library
library = Library("library")
library.add(Path("hum.wav"))
assert library.search(Path("hum.wav")).results
assert not {"humdex.match.hmm", "librosa"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
