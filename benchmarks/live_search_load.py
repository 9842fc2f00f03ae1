"""Measure concurrent live searches in real time, over HTTP on loopback, with the page's request pattern.

Each user starts a new hum one second after a result. A partial query's latency runs from the end of its
audio to the first result that covers that audio. The load generator shares the server's machine.
"""

import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import requests
from live_search_setup import RATE_HZ, create_parser, print_latencies, sample_hums, serve_library_copy
from timing import print_metric

from humdex.audio.wav import encode_wav

# These three values match the page's.
MAX_IN_FLIGHT = 3
LONG_POLL_S = 10
TIMEOUT_S = 20
PAUSE_S = 1
ROUNDING_S = 0.001


class LiveSearch:
    """One live search of `hum`, with a partial query at each of `durations_s`."""

    def __init__(self, stack, durations_s, hum):
        self._url, self._auth = stack.url, stack.search_auth
        self._hum, self._session_id = hum, secrets.token_hex(16)
        end_s = min(len(hum) / RATE_HZ, durations_s[-1])
        self._durations_s = [*(duration_s for duration_s in durations_s if duration_s < end_s), end_s]
        self._condition, self._in_flight_count, self._answered_s = threading.Condition(), 0, 0
        self._start_s = time.perf_counter()
        self.latencies_ms, self.final_latency_ms, self.failure_count = {}, None, 0
        self.is_matched = self._is_finished = False

    def run(self):
        sent_s, end_s = 0, self._durations_s[-1]
        with ThreadPoolExecutor(MAX_IN_FLIGHT + 1) as executor, self._condition:
            while not self._is_finished:
                elapsed_s = self._get_elapsed_s()
                due_s = max(
                    (duration_s for duration_s in self._durations_s if duration_s <= elapsed_s), default=0
                )
                if due_s > sent_s and (self._in_flight_count < MAX_IN_FLIGHT or due_s == end_s):
                    sent_s, self._in_flight_count = due_s, self._in_flight_count + 1
                    executor.submit(self._run_partial_query, due_s)
                next_s = min(
                    (duration_s for duration_s in self._durations_s if duration_s > elapsed_s), default=None
                )
                self._condition.wait(next_s and next_s - elapsed_s)
        return self

    def _get_elapsed_s(self):
        return time.perf_counter() - self._start_s

    def _run_partial_query(self, duration_s):
        try:
            result = self._send_query(encode_wav(self._hum[: round(duration_s * RATE_HZ)], RATE_HZ))
        except requests.RequestException:
            result = None
        with self._condition:
            self._in_flight_count -= 1
            self.failure_count += result is None
            if result and not self._is_finished and result["heard_s"] >= self._answered_s:
                self._record_result(result)
            self._is_finished |= duration_s == self._durations_s[-1]
            self._condition.notify()

    def _send_query(self, wav):
        with requests.Session() as session:
            session.trust_env = False
            session.headers.update(self._auth)
            fields = {"top": 5, "overlays": "true", "listening": self._session_id}
            url, deadline_s = f"{self._url}/v1/queries?wait={LONG_POLL_S}", self._get_elapsed_s() + TIMEOUT_S
            job = session.post(url, fields, files={"audio": wav}, timeout=TIMEOUT_S).json()
            while job.get("state") in ("queued", "running") and self._get_elapsed_s() < deadline_s:
                time.sleep(0.2)
                job = session.get(
                    f"{self._url}/v1/jobs/{job['id']}?wait={LONG_POLL_S}", timeout=TIMEOUT_S
                ).json()
            return job.get("result")

    def _record_result(self, result):
        elapsed_s, self._answered_s = self._get_elapsed_s(), result["heard_s"]
        covered_durations_s = [
            duration_s for duration_s in self._durations_s if duration_s <= self._answered_s + ROUNDING_S
        ]
        for duration_s in covered_durations_s:
            self.latencies_ms.setdefault(duration_s, 1000 * (elapsed_s - duration_s))
        self.is_matched = result["status"] == "match"
        if self.is_matched or covered_durations_s == self._durations_s:
            self.final_latency_ms, self._is_finished = 1000 * (elapsed_s - self._answered_s), True


def main():
    parser = create_parser(__doc__, hum_count=60)
    parser.add_argument("--users", dest="user_count", type=int, default=5)
    parser.add_argument(
        "--max-duration", action="store_true", help="repeat each hum up to the duration limit"
    )
    arguments = parser.parse_args()
    hums, user_count = sample_hums(arguments), arguments.user_count
    with serve_library_copy(arguments.library) as stack, ThreadPoolExecutor(user_count) as executor:
        server = requests.get(f"{stack.url}/v1/server", headers=stack.search_auth, timeout=TIMEOUT_S)
        durations_s = server.json()["live_looks_s"]
        if arguments.max_duration:
            hums = [np.resize(hum, round(durations_s[-1] * RATE_HZ)) for hum in hums]

        def run_search_after_pause(hum):
            time.sleep(PAUSE_S)
            return LiveSearch(stack, durations_s, hum).run()

        searches = list(executor.map(run_search_after_pause, hums))
    final_latencies_ms = [
        search.final_latency_ms for search in searches if search.final_latency_ms is not None
    ]
    print_metric(f"{user_count} users: hums", len(searches), "")
    print_metric("matched", sum(search.is_matched for search in searches), "")
    print_metric("failed partial queries", sum(search.failure_count for search in searches), "")
    print_latencies(
        "each partial query",
        [latency_ms for search in searches for latency_ms in search.latencies_ms.values()],
    )
    print_latencies("final partial query", final_latencies_ms)


if __name__ == "__main__":
    main()
