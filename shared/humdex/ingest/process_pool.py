"""A pool of extraction processes.

`multiprocessing` would either fork a threaded process or run the caller's script again, and its
pools fail every job when one crashes. Here each thread controls one new interpreter.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from humdex.core.errors import ExtractionCrashedError

_MAX_PROCESSES = 8  # Each may use a few hundred MB.
_SINGLE_THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class ExtractionPool:
    """Starts up to `processes` processes on demand. The lock at `compile_lock_path` serializes their JIT."""

    def __init__(self, compile_lock_path: Path, *, processes: int = _MAX_PROCESSES) -> None:
        self._command = [sys.executable, "-P", "-m", "humdex.ingest.pool_worker", str(compile_lock_path)]
        core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._executor = ThreadPoolExecutor(min(core_count, processes))
        self._processes_by_thread: dict[int, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def submit[Result](self, task: Callable[[], Result]) -> Future[Result]:
        """Run the picklable `task` in a process. If that exits, the future raises ExtractionCrashedError."""
        return self._executor.submit(self._run_task, task)

    def close(self) -> None:
        """Kill the processes and cancel the pending tasks."""
        with self._lock:
            self._is_closed = True
            for process in self._processes_by_thread.values():
                process.kill()
        self._executor.shutdown(cancel_futures=True)
        for process in self._processes_by_thread.values():
            _reap_process(process)

    def _run_task[Result](self, task: Callable[[], Result]) -> Result:
        process = self._get_or_start_process()
        assert process.stdin
        assert process.stdout
        try:
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            result: Result = pickle.load(process.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            _reap_process(process)
            message = f"The process reading the file crashed (exit code {process.returncode})."
            raise ExtractionCrashedError(message) from None
        return result

    def _get_or_start_process(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("The pool is closed.")
            process = self._processes_by_thread.get(threading.get_ident())
            if process is None or process.poll() is not None:
                process = self._processes_by_thread[threading.get_ident()] = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ
                    | _SINGLE_THREAD_ENVIRONMENT
                    | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    # Ctrl-C is for the parent, which then kills its children. A new session is not used,
                    # since Linux would schedule it as a separate group, whatever its niceness.
                    process_group=0,
                )
            return process


def _reap_process(process: subprocess.Popen[bytes]) -> None:
    """Close the pipes of `process` and wait for it to exit."""
    with suppress(OSError), process:
        pass
