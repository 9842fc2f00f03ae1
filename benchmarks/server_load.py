"""Measure a server under load on loopback. The load generator shares its machine. Linux only."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np
import requests
from timing import HUMDEX_PATH, print_metric, run_humdex

from humdex import Library
from humdex.evaluation import read_queries
from humdex_services.kernel_cache import compile_kernels

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services.stack import ServerStack, build_environment, wait_until

QUERIES_PER_S = 30
QUERY_TIMEOUT_S = 10
MAX_HUMS = 500


class LoadGenerator:
    def __init__(self, stack, hums):
        self._url, self._auth = stack.url, stack.search_auth
        self._hums, self._thread_local = cycle(hums), threading.local()
        self.sent_count = 0

    def send_query(self, hum, start_s=None):
        """Return the milliseconds from `start_s` (default: now) to the result, or NaN for any failure."""
        start_s = start_s or time.perf_counter()
        if not hasattr(self._thread_local, "session"):
            self._thread_local.session = requests.Session()
            self._thread_local.session.trust_env = False
            self._thread_local.session.headers.update(self._auth)
        session = self._thread_local.session
        try:
            response = session.post(f"{self._url}/v1/queries", files={"audio": hum}, timeout=QUERY_TIMEOUT_S)
            response.raise_for_status()
            job = self._wait_for_job(session, response.json()["id"], start_s + QUERY_TIMEOUT_S)
            if job["state"] == "succeeded":
                return 1000 * (time.perf_counter() - start_s)
            print(f"A query ended as {job['state']}: {job.get('error')}", file=sys.stderr)
        except requests.RequestException as error:
            print(f"A query failed: {error}", file=sys.stderr)
        return np.nan

    def _wait_for_job(self, session, job_id, deadline):
        """Poll the job until it ends or `deadline` passes. A busy server ends a long poll early."""
        while True:
            response = session.get(f"{self._url}/v1/jobs/{job_id}?wait=5", timeout=QUERY_TIMEOUT_S)
            response.raise_for_status()
            job = response.json()
            if job["state"] not in ("queued", "running") or time.perf_counter() > deadline:
                return job
            time.sleep(0.05)

    def run_closed_loop(self, count, client_count, timeout_s):
        """Return the latencies of `count` queries, where each client waits for one result before the next."""
        deadline = time.perf_counter() + timeout_s
        hums = [next(self._hums) for _ in range(count)]
        with ThreadPoolExecutor(client_count) as executor:
            results = executor.map(
                lambda hum: self.send_query(hum) if time.perf_counter() < deadline else None, hums
            )
            times_ms = [result for result in results if result is not None]
        self.sent_count += len(times_ms)
        return times_ms

    def run_open_loop(self, duration_s, *, should_continue=lambda: True):
        """Return latencies at a fixed rate, timed from each scheduled start against coordinated omission."""
        start_s, results = time.perf_counter(), []
        with ThreadPoolExecutor(4 * QUERIES_PER_S) as executor:
            while len(results) < duration_s * QUERIES_PER_S and should_continue():
                scheduled_s = start_s + len(results) / QUERIES_PER_S
                time.sleep(max(0, scheduled_s - time.perf_counter()))
                results.append(executor.submit(self.send_query, next(self._hums), scheduled_s))
        self.sent_count += len(results)
        return [future.result() for future in results]


def print_latencies(name, times_ms):
    print_metric(f"{name}: sent", len(times_ms), "queries")
    print_metric(f"{name}: failed", np.isnan(times_ms).sum(), "queries")
    print_metric(f"{name}: median", np.nanmedian(times_ms), "ms")
    print_metric(f"{name}: p99", np.nanquantile(times_ms, 0.99), "ms")


def print_memory(stack, load):
    """Print the proportional set size of the query worker's processes, which counts shared pages once."""
    total_kb = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(process.name)) == os.getpgid(stack.get_pid("query")):
                total_kb += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
    print_metric(f"query worker's memory after {load.sent_count} queries", total_kb / 1024, "MB")


def measure_import(stack, load, recordings, duration_s):
    def count_songs():
        with Library(stack.library) as library:
            return len(library.songs())

    initial_count = count_songs()
    command = [HUMDEX_PATH, "add", "--kind", "song", recordings]
    env = build_environment(server=stack.url, token=stack.token)
    with subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as import_process:
        try:
            wait_until(lambda: import_process.poll() is not None or count_songs() > initial_count)
            if import_process.poll() is not None:
                sys.exit(f"The import ended at once, with exit code {import_process.returncode}.")
            times_ms = load.run_open_loop(duration_s, should_continue=lambda: import_process.poll() is None)
        finally:
            import_process.kill()
    print_latencies(f"{QUERIES_PER_S} a second during an import", times_ms)
    print_metric("imported meanwhile", count_songs() - initial_count, "songs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("manifest", "queries", "recordings"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--short", action="store_true", help="a twentieth of the load, to try the script")
    arguments = parser.parse_args()
    load_scale = 0.05 if arguments.short else 1
    queries = list(read_queries(arguments.queries))
    hums = [
        query.path.read_bytes() for query in random.Random(0).sample(queries, min(MAX_HUMS, len(queries)))
    ]
    compile_kernels()
    with tempfile.TemporaryDirectory() as directory:
        run_humdex("add", "--library", f"{directory}/library", "--manifest", arguments.manifest)
        # All of the load comes from one address, which the rate limit would slow.
        with ServerStack(directory, queries_per_minute=10**6, requests_per_minute=10**6) as stack:
            load = LoadGenerator(stack, hums)
            load.run_closed_loop(20, client_count=4, timeout_s=20)
            print_latencies(
                "upload to result", load.run_closed_loop(int(200 * load_scale), client_count=1, timeout_s=15)
            )
            print_memory(stack, load)
            print_latencies(f"{QUERIES_PER_S} a second", load.run_open_loop(60 * load_scale))
            print_memory(stack, load)
            remaining_count = max(1, int(5000 * load_scale) - load.sent_count)
            print_latencies(
                "four clients, closed loop",
                load.run_closed_loop(remaining_count, client_count=4, timeout_s=70),
            )
            print_memory(stack, load)
            measure_import(stack, load, arguments.recordings, 20 * load_scale)


if __name__ == "__main__":
    main()
