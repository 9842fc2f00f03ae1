"""Import one file of many ring tones, embedded and served, while another client edits and adds songs."""

import argparse
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import measure_duration, print_metric

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services.stack import ServerStack

from humdex import Library
from humdex_client.remote.library import RemoteLibrary


def write_tunes(path, numbers):
    def generate_rtttl(number):
        rng = random.Random(number)
        notes = (rng.choice("4888") + rng.choice("cdefgab") for _ in range(rng.randint(20, 70)))
        return f"Tune {number}:d=4,o=5,b=125:{','.join(notes)}\n"

    path.write_text("".join(map(generate_rtttl, numbers)))
    return path


def measure_import(name, open_library, directory, tune_count):
    collection_path = write_tunes(directory / "book.rtttl", range(tune_count))
    with (
        open_library() as importing_library,
        open_library() as editing_library,
        ThreadPoolExecutor(1) as executor,
    ):
        [song] = editing_library.add(write_tunes(directory / "first.rtttl", [tune_count]))
        import_future, edit_durations_s, add_durations_s = (
            executor.submit(measure_duration, lambda: importing_library.add(collection_path)),
            [],
            [],
        )
        while not import_future.done():
            edit_durations_s.append(
                measure_duration(lambda: editing_library.edit(song.id, title=str(len(edit_durations_s))))
            )
            if len(edit_durations_s) % 10 == 0:
                single_tune_path = write_tunes(
                    directory / f"{len(edit_durations_s)}.rtttl", [tune_count + len(edit_durations_s)]
                )
                add_durations_s.append(
                    measure_duration(lambda path=single_tune_path: editing_library.add(path))
                )
            time.sleep(0.5)
        assert editing_library.stats().songs == tune_count + 1 + len(add_durations_s)
    print_metric(f"{name}: adding {tune_count:,} tunes", import_future.result(), "s")
    print_metric(
        f"{name}: the slowest of {len(edit_durations_s)} edits meanwhile", max(edit_durations_s), "s"
    )
    print_metric(
        f"{name}: the slowest of {len(add_durations_s)} songs meanwhile", max(add_durations_s, default=0), "s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tunes", type=int, nargs="?", default=50_000, help="the number of ring tones")
    tune_count = parser.parse_args().tunes
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        measure_import("Embedded", lambda: Library(directory / "embedded"), directory, tune_count)
        with ServerStack(directory) as stack:
            measure_import("Server", lambda: RemoteLibrary(stack.url, stack.token), directory, tune_count)


if __name__ == "__main__":
    main()
