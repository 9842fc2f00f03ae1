"""Compare one shard with two on a suite, then kill a replica under load. All on loopback."""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from timing import print_metric, run_humdex

from humdex.evaluation import MAX_RANK, read_queries, score_result, summarize_outcomes
from humdex.results import SearchResult
from humdex_services.cluster.library_transfer import move_library
from humdex_services.kernel_cache import compile_kernels
from humdex_services.settings import Settings

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services.cluster import ClusterStack, StorageServers
from services.stack import wait_until

CLIENT_COUNT = 4
MAX_LOAD_QUERIES = 200
# All of the load comes from one address, which the rate limit would slow.
SETTINGS = {
    "queries_per_minute": 10**6,
    "requests_per_minute": 10**6,
    "shard_processes": 1,
    "api_processes": 1,
}


def send_query(cluster, query):
    """Return the result of `query`, and the milliseconds from upload to result."""
    start_s, top = time.perf_counter(), MAX_RANK + len(query.ignore)
    job = cluster.run_job("/v1/queries", files={"audio": query.path.read_bytes()}, data={"top": top})
    result = msgspec.convert(job["result"], SearchResult) if job["result"] else SearchResult("error")
    return result, 1000 * (time.perf_counter() - start_s)


def print_results(name, queries, timed_results):
    summary = summarize_outcomes(
        [score_result(query, result, []) for query, (result, _) in zip(queries, timed_results, strict=True)]
    )
    times_ms = sorted(time_ms for _, time_ms in timed_results)
    print_metric(f"{name}: sent", summary.queries, "queries")
    print_metric(f"{name}: failed", summary.errors, "queries")
    print_metric(f"{name}: partial", sum(result.partial for result, _ in timed_results), "queries")
    print_metric(f"{name}: top 1", 100 * summary.get_top_k_accuracy(1), "%")
    print_metric(f"{name}: top 10", 100 * summary.get_top_k_accuracy(10), "%")
    print_metric(f"{name}: share of match", 100 * summary.match_share, "%")
    print_metric(f"{name}: precision of match", 100 * (summary.match_precision or 0), "%")
    print_metric(f"{name}: median", times_ms[len(times_ms) // 2], "ms")
    print_metric(f"{name}: slowest", times_ms[-1], "ms")


def measure_cluster(cluster, queries):
    wait_until(lambda: (result := send_query(cluster, queries[0])[0]).results and not result.partial, 600)
    print_results(
        f"{cluster.settings.shards} shard(s)", queries, [send_query(cluster, query) for query in queries]
    )


def kill_replica_under_load(cluster, queries):
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        timed_results = [executor.submit(send_query, cluster, query) for query in queries]
        timed_results[len(timed_results) // 3].result()
        cluster.kill("replica")
    print_results(
        f"replica killed, {CLIENT_COUNT} clients", queries, [future.result() for future in timed_results]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--split", help="use only this split's queries")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth query")
    arguments = parser.parse_args()
    queries = read_queries(arguments.queries, split=arguments.split)[:: arguments.every]
    compile_kernels()
    with tempfile.TemporaryDirectory() as directory, StorageServers() as servers:
        embedded, shared = Path(directory, "embedded"), servers.create_library()
        run_humdex("add", "--library", embedded, "--manifest", arguments.manifest)
        move_library(Settings(library=embedded, **shared), to_cluster=True)
        with ClusterStack(Path(directory, "one"), shards=1, **SETTINGS, **shared) as cluster:
            measure_cluster(cluster, queries)
        with ClusterStack(Path(directory, "two"), shards=2, replica=True, **SETTINGS, **shared) as cluster:
            measure_cluster(cluster, queries)
            kill_replica_under_load(cluster, queries[:MAX_LOAD_QUERIES])


if __name__ == "__main__":
    main()
