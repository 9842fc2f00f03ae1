"""Imports survive a killed process, a full disk, a concurrent import and a crashed worker."""

import os
import signal
import sys
from contextlib import closing
from functools import partial

import pytest
from support.library_state import find_best_match
from support.ringtones import encode_ringtone_hum

from humdex import InputError
from humdex.ingest.extraction import extract_file
from humdex.ingest.probe import probe_file
from humdex.ingest.process_pool import ExtractionPool

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

ADD_SCRIPT = """
try:
    Library(sys.argv[1]).add(sys.argv[2], progress=lambda done, total: print(done, flush=True))
except LibraryError as error:
    print(error)
"""
TUNE_COUNT = 400  # An import of more than 256 files starts worker processes.


@pytest.fixture
def tune_paths(ringtones):
    return ringtones.write_tunes(range(TUNE_COUNT))


def assert_import_resumes(library, tune_paths, reported_count):
    """Assert that the first `reported_count` files are stored, and that another add completes the import."""
    assert {song.title for song in library.songs()} >= {path.stem for path in tune_paths[:reported_count]}
    assert (
        find_best_match(library, encode_ringtone_hum(reported_count - 1)).title
        == tune_paths[reported_count - 1].stem
    )
    assert {result.status for result in library.add(tune_paths)} <= {"added", "skipped"}
    report = library.check()
    assert (report.ok, report.songs, report.lines) == (True, TUNE_COUNT, TUNE_COUNT)


@pytest.mark.parametrize("reported_count", [1, TUNE_COUNT])
def test_sigkill_loses_no_reported_song(library, ringtones, tune_paths, start_script, reported_count):
    process = start_script(ADD_SCRIPT, library.folder, ringtones.path)
    while int(process.stdout.readline()) < reported_count:
        pass
    process.kill()
    process.wait()
    assert_import_resumes(library, tune_paths, reported_count)


def build_extraction(path):
    return partial(extract_file, path, None, "best", probe_file(path, None))


def test_sigkill_during_creation_leaves_a_usable_library(library, ringtones, start_script):
    code = (
        "import os, alembic.command\nalembic.command.stamp = lambda *_: os.kill(os.getpid(), 9)" + ADD_SCRIPT
    )
    assert start_script(code, library.folder, ringtones.write_tune(1)).wait() == -signal.SIGKILL
    assert library.add(ringtones.path)[0].status == "added"


def test_a_full_disk_loses_no_reported_song(library, ringtones, tune_paths, start_script):
    library.add(tune_paths[:3])
    library.close()
    set_limit_code = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))"
    *progress_lines, message = (
        start_script(set_limit_code + ADD_SCRIPT, library.folder, ringtones.path).stdout.read().splitlines()
    )
    assert "disk is full" in message
    assert 3 <= int(progress_lines[-1]) < TUNE_COUNT
    assert_import_resumes(library, tune_paths, int(progress_lines[-1]))


def test_concurrent_imports_store_each_song_once(library, ringtones, start_script):
    tune_count = len(ringtones.write_tunes(range(250)))
    processes = [start_script(ADD_SCRIPT, library.folder, ringtones.path) for _ in range(2)]
    assert [process.stdout.read().splitlines()[-1] for process in processes] == [str(tune_count)] * 2
    report = library.check()
    assert (report.songs, report.lines, report.problems, report.repairs) == (tune_count, tune_count, (), ())


@pytest.mark.usefixtures("worker_processes")
def test_a_worker_crash_fails_only_the_file_being_extracted(ringtones, tmp_path, monkeypatch):
    ringtones.write_file(
        "hook/sitecustomize.py",
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'open' and 'crash_trigger' in str(args[0])"
        " and os.kill(os.getpid(), 9))",
    )
    monkeypatch.syspath_prepend(os.fspath(ringtones.path / "hook"))
    paths = [
        ringtones.write_tune(0),
        ringtones.write_tune(1, "crash_trigger.rtttl"),
        ringtones.write_tune(2),
        ringtones.write_tune(3),
    ]
    with closing(ExtractionPool(tmp_path / "lock")) as pool:
        errors = [future.exception() for future in [pool.submit(build_extraction(path)) for path in paths]]
    assert [isinstance(error, InputError) for error in errors] == [False, True, False, False]
    assert "crashed" in str(errors[1])


@pytest.mark.usefixtures("worker_processes")
def test_a_worker_extracts_with_stdin_redirected_to_the_null_device(ringtones, tmp_path, monkeypatch):
    """On Windows, loading SciPy hangs while another thread reads from stdin."""
    ringtones.write_file(
        "hook/sitecustomize.py",
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'open' and 'tune0001' in str(args[0])"
        " and not os.path.samestat(os.fstat(0), os.stat(os.devnull)) and os._exit(1))",
    )
    monkeypatch.syspath_prepend(os.fspath(ringtones.path / "hook"))
    with closing(ExtractionPool(tmp_path / "lock")) as pool:
        assert (
            pool.submit(build_extraction(ringtones.write_tune(1, title="Heard"))).result()[0].track.title
            == "Heard"
        )
