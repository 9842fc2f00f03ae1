"""`humdex extract`."""

import sys
from collections import Counter
from dataclasses import asdict
from typing import get_args

import click

from humdex.results import Extractor
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import add_library_options, json_option, song_ids_argument
from humdex_client.cli.terminal import (
    format_count,
    print_json,
    print_stderr,
    print_summary,
    show_file_progress,
)


@click.command("extract")
@song_ids_argument(metavar="[ID]...")
@click.option("--outdated", is_flag=True, help="Only the files that an older network or parser read.")
@click.option(
    "--extractor",
    type=click.Choice(get_args(Extractor)),
    help="How to find the melody in a recording. Default: the extractor that was chosen for each.",
)
@json_option
@add_library_options
def extract_melodies(
    song_ids: tuple[str, ...],
    outdated: bool,
    extractor: Extractor | None,
    as_json: bool,
    location: LibraryLocation,
) -> None:
    """Extract melodies again from their source files.

    Processes every song unless IDs are given. Songs keep their IDs and names, and one whose file is
    missing, changed or unreadable keeps its melody. The same command resumes an interrupted run.

    \b
    Examples:
      humdex extract --outdated
      humdex extract b6wgxcp67e --extractor wavelet
    """
    if isinstance(location, str):
        raise click.UsageError(
            "`extract` reads the source files, so run it on the server's host, with --library."
        )
    with open_library(location) as library, show_file_progress("Extracting") as bar:
        results = library.extract_again(
            song_ids or None,
            outdated=outdated,
            extractor=extractor,
            progress=bar.set_file_counts,
            time_left=bar.set_remaining_time,
        )
    for result in results:
        if as_json:
            print_json(asdict(result))
        if result.status == "kept":
            print_stderr(
                f"Kept the old melody of {result.title}: {result.path}: {result.reason}", color="yellow"
            )
    counts = Counter(result.status for result in results)
    headline = f"Extracted {format_count(counts['extracted'], 'reference')} again"
    print_summary(headline, {"skipped": counts["skipped"], "kept as before": counts["kept"]})
    sys.exit(1 if counts["kept"] else 0)
