"""The training command, and the files that it reads and writes."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from humdex.fitted import SHIPPED, index_checksum
from training.__main__ import STEPS
from training.data.corpora import Corpora
from training.data.melodies import load_pop_melodies

PRINT_CHECKSUM = "from humdex.fitted import index_checksum; print(index_checksum())"


def run_python(*arguments, model_directory):
    environment = os.environ | {"HUMDEX_FITTED": str(model_directory), "PYTHONPATH": str(SHIPPED.parents[1])}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def compute_index_checksum(model_directory):
    return int(run_python("-c", PRINT_CHECKSUM, model_directory=model_directory).stdout)


@pytest.fixture
def corpora(tmp_path):
    """Empty files: a `tune` and a `check` hum, a karaoke take with stems, and a query take without."""
    for name in (
        "qbsh/hums/tune/a/1.wav",
        "qbsh/hums/check/b/1.wav",
        "stems/voice/train.opus",
        "stems/backing/train.opus",
        "karaoke/mixes/train.opus",
        "karaoke/pitch/train.pv",
        "karaoke/mixes/query.opus",
        "karaoke/pitch/query.pv",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return Corpora(tmp_path, tmp_path / "font.sf2")


def test_every_shipped_model_file_has_a_step():
    assert {path.name for path in SHIPPED.glob("[!_.]*")} == {step.file_name for step in STEPS.values()}


def test_every_step_has_a_module():
    assert all(find_spec(f"training.steps.{step.module_name}") for step in STEPS.values())


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [(["--short"], "must not replace the shipped"), (["ear"], "no step ear"), ([], "qbsh/midi/*.mid")],
)
def test_invalid_arguments_are_rejected_with_the_cause(tmp_path, options, expected_message):
    process = run_python("-m", "training", tmp_path, tmp_path / "font.sf2", *options, model_directory="")
    assert process.returncode == 2
    assert expected_message in process.stderr


def test_a_copy_of_the_shipped_models_has_the_same_index_checksum(tmp_path):
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    assert compute_index_checksum(tmp_path) == index_checksum()


@pytest.mark.parametrize("file_name", ["note_model.npz", "vectors.onnx", "cells.npz"])
def test_changing_an_index_model_changes_the_index_checksum(tmp_path, file_name):
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    (tmp_path / file_name).write_bytes((SHIPPED / file_name).read_bytes()[::-1])
    assert compute_index_checksum(tmp_path) != index_checksum()


def test_hums_exclude_the_check_singers(corpora, tmp_path):
    assert corpora.list_hums() == [tmp_path / "qbsh/hums/tune/a/1.wav"]


def test_karaoke_mixes_exclude_the_query_takes(corpora, tmp_path):
    assert corpora.list_karaoke_mixes() == [
        (tmp_path / "karaoke/mixes/train.opus", tmp_path / "karaoke/pitch/train.pv")
    ]


def test_stems_exclude_the_query_takes(corpora, tmp_path):
    expected_names = ("stems/voice/train.opus", "stems/backing/train.opus", "karaoke/pitch/train.pv")
    assert corpora.list_stems() == [tuple(tmp_path / name for name in expected_names)]


def test_pop_melodies_exclude_the_query_songs_and_repeated_titles(tmp_path):
    titles = ["Band - Free", "Band - Asked For", "Cover Band - free!", "Band - Other"]
    for directory_name in ("melodies", "pop"):
        (tmp_path / directory_name).mkdir()
    (tmp_path / "melodies/titles.txt").write_text("\n".join(titles))
    (tmp_path / "pop/songs.csv").write_text("folder,title_pattern\nasked,asked for\n")
    note_counts = [40, 41, 42, 43]
    values = np.full(sum(note_counts), 25)
    np.savez(
        tmp_path / "melodies/notes.npz",
        note_count=note_counts,
        wait_10ms=values,
        length_10ms=values,
        pitch=values,
    )
    assert sorted(map(len, load_pop_melodies(Corpora(tmp_path, tmp_path)))) == [42, 43]
