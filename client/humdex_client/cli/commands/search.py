"""`humdex search`."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TAKES
from humdex.text.typed_notes import convert_typed_notes
from humdex.validation.options import Audio, SearchOptions
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import SearchOutput, add_search_options
from humdex_client.cli.output_files import validate_output_paths
from humdex_client.cli.playback import play_best_match
from humdex_client.cli.query import run_query, validate_excluded_songs
from humdex_client.cli.search_results import plot_search_result, print_search_result
from humdex_client.cli.terminal import print_stdout

_STDIN_NAME = "-"
_MAX_STDIN_BYTES = 256 * 2**20


class _Take(NamedTuple):
    name: str
    audio: Audio


class TimeOffsetType(click.ParamType[float]):
    """Converts `[[hours:]minutes:]seconds` to seconds."""

    name = "time"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not re.fullmatch(r"(\d+:){0,2}(\d+(\.\d*)?|\.\d+)", str(value)):
            self.fail("give seconds, or minutes and seconds, as in 75 or 1:15.", param, ctx)
        return sum(float(part) * 60.0**power for power, part in enumerate(reversed(str(value).split(":"))))


@click.command("search")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--notes", metavar="ABC", help="Search for these typed notes, with or without their rhythm.")
@click.option(
    "--from", "from_s", type=TimeOffsetType(), default=0, metavar="S", help="Start here, as in 75 or 1:15."
)
@click.option(
    "--to", "to_s", type=TimeOffsetType(), metavar="S", help="End here. Default: 20 seconds after --from."
)
@click.option(
    "--takes", "as_takes", is_flag=True, help=f"Search once, with up to {MAX_TAKES} hums of one song."
)
@add_search_options
def search_files(
    files: tuple[str, ...],
    notes: str | None,
    from_s: float,
    to_s: float | None,
    as_takes: bool,
    options: SearchOptions,
    output: SearchOutput,
    location: LibraryLocation,
) -> None:
    """Find the song in each recorded hum, MIDI file, score or other melody. - is standard input.

    \b
    Examples:
      humdex search hum.m4a
      humdex search hum.m4a --play
      humdex search hum.m4a --live
      humdex search hum.m4a --plot match.png
      humdex search --takes verse.wav chorus.wav --hint beatles
      humdex search memo.m4a --from 1:15 --to 1:25
      humdex search --notes "E E F G G F E D"
      humdex search hums/*.wav --top 3 --json
    """
    if not files and notes is None:
        raise click.UsageError("Give a FILE, or --notes.")
    try:
        options = replace(options, from_s=from_s, to_s=to_s)
        typed_takes = [] if notes is None else [_Take(notes, convert_typed_notes(notes))]
    except InputError as error:
        raise click.UsageError(str(error)) from error
    stdin_content = _read_stdin() if _STDIN_NAME in files else b""
    takes = [_Take(file, stdin_content if file == _STDIN_NAME else file) for file in files] + typed_takes
    queries = [takes] if as_takes else [[take] for take in takes]
    if (output.plot_path or output.play) and len(queries) > 1:
        action = "--plot draws" if output.plot_path else "--play plays"
        raise click.UsageError(f"{action} one search, so give one file, or --takes.")
    validate_output_paths({"--plot": output.plot_path}, map(Path, files))
    has_failed = False
    with open_library(location) as library:
        validate_excluded_songs(library, options)
        for index, query in enumerate(queries):
            query_name = " + ".join(take.name for take in query)
            result = run_query(library, [take.audio for take in query], options)
            has_failed |= result.status == "error"
            if not output.as_json and index > 0:
                print_stdout()
            if not output.as_json and len(queries) > 1 and result.status != "error":
                print_stdout(query_name, bold=True)
            print_search_result(query_name, result, as_json=output.as_json)
        if output.plot_path:
            plot_search_result(result, output.plot_path)
        if output.play:
            play_best_match(library, result)
    sys.exit(1 if has_failed else 0)


def _read_stdin() -> bytes:
    content = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
    if len(content) > _MAX_STDIN_BYTES:
        raise InputError(
            f"Standard input exceeds the limit of {_MAX_STDIN_BYTES // 2**20} MiB. Give a file path instead."
        )
    return content
