"""Collecting per-file results while reporting progress and the estimated remaining time."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

from humdex.core.errors import InputError
from humdex.core.paths import sum_file_sizes
from humdex.results import AddResult, ExtractResult
from humdex.text.normalization import format_printable_path, replace_unprintable

ProgressCallback = Callable[[int, int], None]
"""Receives the number of files whose results are committed, and the total number of files."""
TimeLeftCallback = Callable[[float], None]
"""Receives the estimated remaining time in seconds."""

# The approximate cost on one core. Only the ratios matter, since the actual speed is measured.
_OVERHEAD_PER_FILE_S = 0.003
_BYTES_PER_S = 4e6
_SIZE_RATIO_TO_LOSSY = dict.fromkeys((".wav", ".aif", ".aiff"), 7) | dict.fromkeys(
    (".flac", ".ape", ".wv"), 4
)
_PRIOR_WORK_S = 5.0  # Work assumed done at the nominal speed, so that start-up time is not extrapolated.


def collect_results[Result: (AddResult, ExtractResult)](
    results_by_file: Generator[list[Result]],
    paths: Sequence[Path],
    progress: ProgressCallback | None,
    time_left: TimeLeftCallback | None,
) -> list[Result]:
    """Concatenate `results_by_file`, which has a list for each of `paths`, and report each file."""
    report_progress = progress or (lambda done_count, total_count: None)
    report_progress(0, len(paths))
    if time_left:
        results_by_file = _report_time_left(results_by_file, paths, time_left)
    results = []
    with closing(results_by_file):
        for done_count, file_results in enumerate(results_by_file, 1):
            results += file_results
            report_progress(done_count, len(paths))
    return results


def create_failed_result(path: Path, error: InputError) -> AddResult:
    """Return the result that reports `error` for the file at `path`."""
    return AddResult(format_printable_path(path), "failed", reason=replace_unprintable(str(error)))


def _report_time_left[Result: (AddResult, ExtractResult)](
    results_by_file: Generator[list[Result]], paths: Sequence[Path], time_left: TimeLeftCallback
) -> Generator[list[Result]]:
    """Yield `results_by_file`, calling `time_left`. Skipped and failed files do not count as work done."""
    costs_s = [_estimate_cost_s(path) for path in paths]
    start_s, done_s, remaining_s = time.monotonic(), 0.0, sum(costs_s)
    time_left(remaining_s)
    with closing(results_by_file):
        for cost_s, results in zip(costs_s, results_by_file, strict=True):
            remaining_s = max(remaining_s - cost_s, 0)
            done_s += cost_s * any(result.status in ("added", "extracted") for result in results)
            time_left(remaining_s * (time.monotonic() - start_s + _PRIOR_WORK_S) / (done_s + _PRIOR_WORK_S))
            yield results


def _estimate_cost_s(path: Path) -> float:
    lossy_size_bytes = sum_file_sizes([path]) / _SIZE_RATIO_TO_LOSSY.get(path.suffix.lower(), 1)
    return _OVERHEAD_PER_FILE_S + lossy_size_bytes / _BYTES_PER_S
