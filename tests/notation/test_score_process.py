"""The subprocesses that parse scores: their limits, reuse and cleanup."""

import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.score_builders import build_dawn_score

from humdex.core.errors import InputError
from humdex.notation.score_process import run_parser


def test_a_parser_process_is_reused():
    assert run_parser("os:getpid", timeout_s=60) == run_parser("os:getpid", timeout_s=60) != os.getpid()


def test_threads_get_their_own_results():
    with ThreadPoolExecutor(2) as threads:
        results = threads.map(lambda number: run_parser("builtins:abs", -number, timeout_s=60), range(50))
        assert list(results) == list(range(50))


def test_a_parser_that_hangs_is_killed():
    process_id = run_parser("os:getpid", timeout_s=60)
    with pytest.raises(InputError, match="over 1 s"):
        run_parser("time:sleep", 99, timeout_s=1)
    with pytest.raises(ProcessLookupError):
        os.kill(process_id, 0)


def test_a_parser_that_crashes_is_replaced():
    with pytest.raises(InputError, match="crashed"):
        run_parser("os:abort", timeout_s=60)
    assert run_parser("builtins:abs", -1, timeout_s=60) == 1


def test_an_idle_process_that_died_is_replaced():
    process_id = run_parser("os:getpid", timeout_s=60)
    os.kill(process_id, signal.SIGKILL)
    os.waitid(os.P_PID, process_id, os.WEXITED | os.WNOWAIT)
    assert run_parser("builtins:abs", -1, timeout_s=60) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_a_parser_has_a_memory_limit():
    with pytest.raises(InputError, match="1,024 MiB"):
        run_parser("builtins:bytes", 2**30, timeout_s=60)


def test_a_parser_whose_caller_is_killed_exits_and_leaves_no_files(tmp_path):
    read_end, write_end = os.pipe()
    program = (
        "import os, subprocess, sys\n"
        "from functools import partial\n"
        "from humdex.notation.reader import parse_notation\n"
        "from humdex.notation.score_process import run_parser\n"
        f"subprocess.Popen = partial(subprocess.Popen, pass_fds=[{write_end}])\n"
        "parse_notation(sys.stdin.buffer.read())\n"
        "run_parser('builtins:exec', 'import os; os.kill(os.getppid(), 9)\\nwhile 1: pass', timeout_s=1)"
    )
    result = subprocess.run(
        [sys.executable, "-c", program],
        input=build_dawn_score().encode(),
        env=os.environ | {"TMPDIR": str(tmp_path)},
        cwd=tmp_path,
        pass_fds=[write_end],
    )
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe:  # It reaches end of file when the parser has exited.
        assert select.select([pipe], [], [], 30)[0]
    assert (result.returncode, list(tmp_path.iterdir())) == (-signal.SIGKILL, [])
