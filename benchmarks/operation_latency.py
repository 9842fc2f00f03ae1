"""Measure each operation on libraries from library_generator.py. Prints Markdown tables. Linux only.

A value is the median of the runs that start within `--time-budget` seconds, at most five. Python and HTTP
are warm, while each command is a new process. The added songs are deleted afterwards, so no other process
may change a library during the run.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import requests
from library_generator import generate_random_song
from sqlalchemy import delete
from timing import HUMDEX_PATH, format_markdown_table, measure_duration

from humdex import Library
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.catalogue.database import Catalogue
from humdex.catalogue.schema import jobs, songs, uploads
from humdex.notation.midi import read_midi
from humdex_client.remote.library import RemoteLibrary

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services.stack import ServerStack, build_environment

MAX_RUNS = 5
BULK_FILE_COUNT = 50
TITLE = "humdex-wide-benchmark"
HINT = "made up 0000017"


class InputFiles:
    def __init__(self, directory):
        self.song, self.bulk = directory / f"{TITLE}.mid", directory / "bulk"
        self.song.write_bytes(generate_random_song(0))
        self.bulk.mkdir()
        for seed in range(1, BULK_FILE_COUNT + 1):
            (self.bulk / f"{TITLE} {seed}.mid").write_bytes(generate_random_song(seed))
        notes = read_midi(self.song.read_bytes()).lines[0].melody
        self.hums = {length_s: directory / f"{length_s}.wav" for length_s in (5, 30)}
        for length_s, path in self.hums.items():
            path.write_bytes(encode_wav(synthesize_hum(notes, seconds=length_s), 16000))


class CommandLineLibrary:
    """Runs commands through the method names of `Library`."""

    def __init__(self, directory):
        self._environment = build_environment(library=directory)

    def run(self, *arguments):
        command = [HUMDEX_PATH, *map(str, arguments)]
        process = subprocess.run(command, env=self._environment, capture_output=True, text=True, timeout=600)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def __getattr__(self, name):
        return partial(self.run, {"songs": "list", "song": "show", "keep_hum": "keep"}.get(name, name))

    def search(self, hum, hint=""):
        return json.loads(self.run("search", "--json", "--hint", hint, hum))["results"]

    def edit(self, song_id, artist):
        self.run("edit", song_id, "--artist", artist)


class Timer:
    def __init__(self, time_budget_s):
        self._time_budget_s, self._times_s = time_budget_s, defaultdict(list)

    def measure_once(self, name, action):
        self._times_s[name].append(measure_duration(action))

    def iterate_runs(self):
        deadline = time.perf_counter() + self._time_budget_s
        for _ in range(MAX_RUNS):
            yield
            if time.perf_counter() > deadline:
                return

    def measure_repeatedly(self, name, action):
        for _ in self.iterate_runs():
            self.measure_once(name, action)

    def format_medians_ms(self):
        return {name: f"{1000 * statistics.median(times):,.0f}" for name, times in self._times_s.items()}


def measure_operations(timer, library, directory, files):
    def get_added_song_id():
        with Library(directory) as reader:
            return reader.songs(TITLE)[0].id

    timer.measure_once("Add one song, the first time", lambda: library.add(files.song))
    for _ in timer.iterate_runs():
        song_id = get_added_song_id()
        timer.measure_once("Remove one song", lambda song_id=song_id: library.remove(song_id))
        timer.measure_once("Add one song", lambda: library.add(files.song))
    song_id = get_added_song_id()
    if not isinstance(library, CommandLineLibrary):
        timer.measure_once(
            "Search, first hint after a change", lambda: library.search(files.hums[5], hint=HINT)
        )
    operations = {
        "Search, 5 s synthesised": lambda: library.search(files.hums[5]),
        "Search, 30 s synthesised": lambda: library.search(files.hums[30]),
        "Search, 5 s synthesised and a hint": lambda: library.search(files.hums[5], hint=HINT),
        "Show a song": lambda: library.song(song_id),
        "Edit a song": lambda: library.edit(song_id, artist="Nobody"),
        "List, filtered": lambda: library.songs(TITLE),
        "List all": library.songs,
        "Stats": library.stats,
        "Check": library.check,
    }
    for name, action in operations.items():
        timer.measure_repeatedly(name, action)
    timer.measure_once("Keep a hum", lambda: library.keep_hum(song_id, files.hums[5]))
    timer.measure_once(f"Import {BULK_FILE_COUNT} MIDI files", lambda: library.add(files.bulk))


def measure_python_api(timer, directory, files):
    def open_and_search():
        with Library(directory) as opened_library:
            opened_library.search(files.hums[5])

    with Library(directory) as library:
        for hum in files.hums.values():
            library.search(hum)  # Loads the kernels, and compiles them for the commands too.
        timer.measure_repeatedly("Open, and search once", open_and_search)
        measure_operations(timer, library, directory, files)


def measure_command_line(timer, directory, files):
    commands = CommandLineLibrary(directory)
    timer.measure_repeatedly("Start-up (`--help`)", lambda: commands.run("--help"))
    measure_operations(timer, commands, directory, files)


def measure_http_api(timer, directory, files):
    stack = ServerStack(
        directory.parent, library=directory, queries_per_minute=10**6, requests_per_minute=10**6
    )
    with ExitStack() as exit_stack, requests.Session() as session:
        timer.measure_once("Start-up", lambda: exit_stack.enter_context(stack))
        library = exit_stack.enter_context(RemoteLibrary(stack.url, stack.token))
        session.trust_env = False
        for route in ("/healthz", "/metrics", "/openapi.json", "/v1/server", "/v1/jobs", "/v1/songs"):
            url = stack.url + route
            timer.measure_repeatedly(
                f"`GET {route}`", lambda url=url: session.get(url, headers=stack.auth).raise_for_status()
            )
        measure_operations(timer, library, directory, files)


@contextmanager
def restore_library(directory):
    """On exit, delete the benchmark's songs, jobs and uploads in one transaction, for speed."""
    started_at = time.time()
    server_directories = [
        directory / name for name in ("server", "uploads") if not (directory / name).exists()
    ]
    try:
        yield
    finally:
        catalogue = Catalogue(directory)
        with catalogue.begin_transaction() as transaction:
            transaction.connection.execute(delete(songs).where(songs.c.title.startswith(TITLE)))
            for table in (jobs, uploads):
                transaction.connection.execute(delete(table).where(table.c.created_at >= started_at))
            transaction.advance_revision()
        catalogue.close()
        for path in filter(Path.exists, server_directories):
            shutil.rmtree(path)
        with Library(directory) as library:
            library.add([])  # Brings the index up to date.


INTERFACES = {"python": measure_python_api, "commands": measure_command_line, "http": measure_http_api}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--time-budget", type=float, default=0.3, help="seconds for each operation")
    parser.add_argument("--skip-rebuild", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        files = InputFiles(Path(temporary_directory))
        for interface in arguments.interfaces:
            columns = {}
            for directory in map(Path.absolute, arguments.libraries):
                timer = Timer(arguments.time_budget)
                with restore_library(directory):
                    INTERFACES[interface](timer, directory, files)
                if interface == "commands" and not arguments.skip_rebuild:
                    timer.measure_once("Reindex", CommandLineLibrary(directory).reindex)
                columns[directory.name] = timer.format_medians_ms()
            print(format_markdown_table(columns, corner=f"Milliseconds, {interface}"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
