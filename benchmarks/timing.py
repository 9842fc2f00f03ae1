"""Timing helpers for the benchmarks, which are scripts and not tests."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

HUMDEX_PATH = str(Path(sys.executable).with_name("humdex"))


def measure_duration(action):
    """Call `action` and return its wall-clock duration in seconds."""
    start_s = time.perf_counter()
    action()
    return time.perf_counter() - start_s


def measure_median_duration(action, run_count=7):
    """Return the median duration in seconds of `run_count` calls of `action`."""
    return statistics.median(measure_duration(action) for _ in range(run_count))


def run_humdex(*arguments):
    """Run the `humdex` command with `arguments`, and raise an exception if it fails."""
    subprocess.run([HUMDEX_PATH, *map(str, arguments)], check=True, capture_output=True)


@contextmanager
def pin_to_one_core():
    """Restrict this process and its children to one CPU core. Linux only."""
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed_cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed_cores)


def print_metric(name, value, unit):
    print(f"{name:<58}{value:>10.3f} {unit}", flush=True)


def format_markdown_table(columns, corner=""):
    """Return a table. `columns` maps each heading to {row name: cell}. `corner` heads the row names."""
    row_names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows = [[corner, *columns], ["---", *["--:"] * len(columns)]]
    rows += [[name, *(cells.get(name, "") for cells in columns.values())] for name in row_names]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
