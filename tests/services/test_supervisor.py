"""The supervisor's restart policy."""

import os
import sys

from services.stack import (
    wait_until,
)

from humdex_services.supervisor import Command, Supervisor


def test_a_crashing_process_restarts_with_exponential_backoff():
    lines = []
    command = Command([sys.executable, "-c", "raise SystemExit(3)"], os.environ)
    with Supervisor({"crashing": command}, lambda _, line: lines.append(line)) as supervisor:
        supervisor.start("crashing")
        wait_until(lambda: supervisor.restart_exited() or len(lines) == 3)
    assert lines == [f"ended with exit code 3; restarting in {delay} s" for delay in (0.5, 1, 2)]
