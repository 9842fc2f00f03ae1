"""The child process of `ExtractionPool`. It reads pickled tasks from stdin and writes results to stdout."""

import gc
import os
import pickle
import sys
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import BinaryIO

_GC_THRESHOLD = 50_000  # Net allocations per collection. The default rescans imported modules repeatedly.


def _receive_tasks(task_stream: BinaryIO, tasks: SimpleQueue[Callable[[], object]]) -> None:
    try:
        while True:
            tasks.put(pickle.load(task_stream))
    finally:
        os._exit(0)  # The parent has exited, so abandon any running task.


def main(compile_lock_path: str) -> None:
    """Run tasks until stdin is closed. Kernels are compiled under the file lock at `compile_lock_path`."""
    gc.set_threshold(_GC_THRESHOLD)
    from humdex.runtime.jit import install_compile_lock

    task_stream, result_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # On Windows, SciPy's DLLs access stdin as they load, and hang while a thread reads from it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # A decoder's output must not corrupt `result_stream`.
    install_compile_lock(compile_lock_path)
    tasks: SimpleQueue[Callable[[], object]] = SimpleQueue()
    Thread(target=_receive_tasks, args=[task_stream, tasks], daemon=True).start()
    while True:
        pickle.dump(tasks.get()(), result_stream)
        result_stream.flush()


if __name__ == "__main__":
    main(sys.argv[1])
