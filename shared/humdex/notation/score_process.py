"""Run a score parser in a subprocess with a timeout and a memory limit.

Importing music21 takes longer than parsing a typical score, so a subprocess is reused. Requests and results
go through a socket and no file is written. The subprocess exits when its parent does.
"""

import atexit
import os
import subprocess
import sys
import time
from multiprocessing import Pipe
from typing import Any

from humdex.core.errors import InputError

# Any guest can send a query, and the parser must end before the query's job does.
_FILE_TIMEOUT_S = 120
_QUERY_TIMEOUT_S = 20
_MAX_REUSABLE_JOB_S = 5  # A longer job leaves a large heap, which only an exit returns to the system.


class _ParserProcess:
    def __init__(self) -> None:
        self.connection, child_connection = Pipe()
        with child_connection:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "humdex.notation.scores.worker"],
                stdin=child_connection.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ
                | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                process_group=0,  # SIGINT from the terminal goes to the parent only.
            )

    def call(self, function_name: str, arguments: tuple[object, ...], timeout_s: int) -> object:
        """Send one request and return its result. Raises `InputError` after `timeout_s` or on a crash."""
        try:
            self.connection.send((function_name, arguments, timeout_s))
            if not self.connection.poll(timeout_s):
                raise InputError(f"parsing the score took over {timeout_s} s")
            return self.connection.recv()
        except EOFError, OSError:
            raise InputError(f"the score parser crashed (exit code {self.stop()})") from None

    def stop(self) -> int:
        """Kill the subprocess and return its exit code."""
        self.process.kill()
        self.connection.close()
        return self.process.wait()


_idle_processes: list[_ParserProcess] = []


def get_timeout_s(is_query: bool) -> int:
    """Return the parser timeout in seconds for a query if `is_query`, and otherwise for an import."""
    return _QUERY_TIMEOUT_S if is_query else _FILE_TIMEOUT_S


def run_parser(function_name: str, *arguments: object, timeout_s: int) -> Any:
    """Call `function_name` ("module:function") in a subprocess. Every failure raises `InputError`."""
    process = _acquire_process()
    start_time = time.monotonic()
    is_reusable = False
    try:
        result = process.call(function_name, arguments, timeout_s)
        is_reusable = time.monotonic() - start_time < _MAX_REUSABLE_JOB_S
    finally:
        if is_reusable:
            _idle_processes.append(process)
        else:
            process.stop()
    if isinstance(result, InputError):
        raise result
    return result


def _acquire_process() -> _ParserProcess:
    """Take a live idle process, or start one. `list.pop` is atomic, so threads never share a process."""
    while True:
        try:
            idle_process = _idle_processes.pop()
        except IndexError:
            return _ParserProcess()
        if idle_process.process.poll() is None:
            return idle_process
        idle_process.stop()


@atexit.register
def _stop_idle_processes() -> None:
    while _idle_processes:
        _idle_processes.pop().stop()


os.register_at_fork(after_in_child=_idle_processes.clear)
