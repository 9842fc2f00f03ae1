import pickle
import subprocess
import sys
from concurrent.futures import Future

import pytest
from support.ringtones import RingtoneDirectory

from humdex import Library
from humdex.ingest import pipeline
from humdex.ingest.process_pool import ExtractionPool


def copy_by_pickling(value):
    return pickle.loads(pickle.dumps(value))


def submit_in_process(pool, task):
    """Run `task` now and return its `Future`. The task and its result are pickled, as for a worker."""
    future = Future()
    future.set_result(copy_by_pickling(copy_by_pickling(task)()))
    return future


@pytest.fixture(autouse=True)
def in_process_extraction(request, monkeypatch):
    """Avoid starting worker processes, which cost seconds each, unless the test uses `worker_processes`."""
    if "worker_processes" not in request.fixturenames:
        monkeypatch.setattr(ExtractionPool, "submit", submit_in_process)


@pytest.fixture
def worker_processes():
    """Make `ExtractionPool` start real worker processes."""


@pytest.fixture
def ringtones(tmp_path):
    return RingtoneDirectory(tmp_path / "ringtones")


@pytest.fixture
def library(tmp_path):
    with Library(tmp_path / "library") as library:
        yield library


@pytest.fixture
def extracted_names(monkeypatch):
    """A list that receives the name of each file that is submitted for extraction, in any process."""
    names, create_task = [], pipeline._create_extraction_task
    monkeypatch.setattr(
        pipeline, "_create_extraction_task", lambda file: names.append(file.name) or create_task(file)
    )
    return names


@pytest.fixture
def start_script(tmp_path):
    """A function that runs `code` as a script without a main guard, and returns its `Popen`."""
    processes = []

    def start_process(code, *arguments):
        file = tmp_path / f"script{len(processes)}.py"
        file.write_text(f"import sys\nfrom humdex import *\n{code}")
        processes.append(
            subprocess.Popen([sys.executable, file, *arguments], stdout=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()
