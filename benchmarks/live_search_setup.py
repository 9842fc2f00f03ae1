"""Shared setup of the live search benchmarks: a served copy of a library, and a sample of real hums."""

import argparse
import random
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from timing import print_metric

from humdex.audio.decode import read_mono
from humdex.core.limits import MAX_QUERY_S
from humdex.evaluation import read_queries
from humdex_services.kernel_cache import compile_kernels

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services.stack import ServerStack

RATE_HZ = 16000


def create_parser(description, hum_count):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("library", type=Path, help="a library directory, of which a copy is served")
    parser.add_argument("queries", type=Path, help="a table of hums, as for `humdex evaluate`")
    parser.add_argument("--hums", type=int, default=hum_count, help="the size of the random sample")
    return parser


def sample_hums(arguments):
    queries = read_queries(arguments.queries)
    sampled_queries = random.Random(0).sample(queries, min(arguments.hums, len(queries)))
    return [read_mono(query.path, RATE_HZ, max_s=MAX_QUERY_S) for query in sampled_queries]


@contextmanager
def serve_library_copy(library):
    compile_kernels()
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(library, Path(directory, "library"), ignore=shutil.ignore_patterns("server"))
        with ServerStack(directory) as stack:
            yield stack


def print_latencies(name, latencies_ms):
    print_metric(f"{name}: count", len(latencies_ms), "")
    if not latencies_ms:
        return
    for statistic, quantile in (("median", 0.5), ("95th percentile", 0.95), ("maximum", 1)):
        print_metric(f"{name}: {statistic}", np.quantile(latencies_ms, quantile), "ms")
