"""Measure search latency in a library and in one ten times as large. Prints a Markdown table.

The larger index is in memory: the library and nine copies with every note shifted by up to three semitones.
The copies are not realistic melodies, so this measures only time.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import format_markdown_table, pin_to_one_core

from humdex.audio.decode import read_mono
from humdex.catalogue.database import Catalogue
from humdex.evaluation import read_queries
from humdex.index.packing import PITCH_STEPS_PER_SEMITONE, VOID, unpack_pitch_steps, unpack_state
from humdex.index.segment import add_inverted_file
from humdex.library.snapshots import load_current_snapshot
from humdex.match.passes import run_pass
from humdex.match.search import search_songs

COPY_COUNT = 9
MAX_SHIFT_SEMITONES = 3
KEYS_PER_COPY = 10**9


def perturb_segment(live_segment, copy_number):
    """Return `live_segment` with randomly shifted notes, and ids that are unique to `copy_number`."""
    segment, anchors = live_segment.segment, np.zeros(len(live_segment.segment.frames), bool)
    anchors[segment.vector_starts] = True
    shifts = np.random.default_rng(copy_number).integers(
        -MAX_SHIFT_SEMITONES, MAX_SHIFT_SEMITONES + 1, anchors.sum() + 1
    )
    shifted_steps = unpack_pitch_steps(segment.frames) + PITCH_STEPS_PER_SEMITONE * shifts[anchors.cumsum()]
    frames = np.where(
        unpack_state(segment.frames) == VOID, VOID, shifted_steps.clip(-127, 127) << 8 | segment.frames & 255
    )
    id_arrays = {
        name: getattr(segment, name) + copy_number * KEYS_PER_COPY for name in ("song_keys", "line_ids")
    }
    frames = frames.astype(np.int16)
    frames.flags.writeable = False
    return live_segment._replace(
        segment=add_inverted_file(segment._replace(frames=frames, **id_arrays), anchors)
    )


def measure_latencies_ms(segments, queries):
    for query in queries:
        start_s = time.perf_counter()
        search_songs(partial(run_pass, segments), [partial(read_mono, query.path, max_s=60)], top=10)
        yield 1000 * (time.perf_counter() - start_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("queries", nargs="+", type=Path, help="CSV files, as for `humdex evaluate`")
    parser.add_argument("--every", type=int, default=3)
    arguments = parser.parse_args()
    original_segments = load_current_snapshot(Catalogue(arguments.library), None).segments
    enlarged_segments = original_segments + [
        perturb_segment(live_segment, copy_number + 1)
        for copy_number in range(COPY_COUNT)
        for live_segment in original_segments
    ]
    table = {}
    with pin_to_one_core():
        for name, segments in (("The library", original_segments), ("Ten times as large", enlarged_segments)):
            table[name] = {
                f"`{path.name.split('.')[0]}`: median, p99": "{:.0f}, {:.0f} ms".format(
                    *np.percentile(
                        list(measure_latencies_ms(segments, read_queries(path)[:: arguments.every]))[1:],
                        (50, 99),
                    )
                )
                for path in arguments.queries
            }
    print(format_markdown_table(table))


if __name__ == "__main__":
    main()
