"""`humdex similar`."""

from dataclasses import asdict

import click

from humdex.results import Likeness, Song
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import add_library_options, json_option, song_id_argument, top_option
from humdex_client.cli.table import print_table
from humdex_client.cli.terminal import (
    create_progress_bar,
    format_count,
    format_time,
    print_json,
    print_stderr,
    show_spinner,
)


@click.command("similar")
@song_id_argument(metavar="[ID]", required=False)
@top_option(help="How many songs to list for an ID, at most.")
@json_option
@add_library_options
def list_similar_songs(song_id: str | None, top: int, as_json: bool, location: LibraryLocation) -> None:
    """List the songs that share a passage with this one.

    Without an ID, list the library's groups of similar songs: versions, covers, and the same idea
    recorded twice. That runs a search for every song, so it is slow.

    \b
    Examples:
      humdex similar ID
      humdex similar --json
    """
    with open_library(location) as library:
        if song_id is not None:
            with show_spinner(library.search_status_message):
                matches = library.similar(song_id, top=top)
            _print_similar_songs(matches, as_json)
            return
        with create_progress_bar() as bar:
            task_id = bar.add_task("Comparing", total=None)
            groups = library.groups(
                progress=lambda completed, total: bar.update(task_id, completed=completed, total=total)
            )
    _print_groups(groups, as_json)


def _print_similar_songs(matches: list[Likeness], as_json: bool) -> None:
    if not matches:
        print_stderr("No other song shares a passage with this one.")
    elif as_json:
        print_json(*map(asdict, matches))
    else:
        rows = [
            (
                match.title,
                match.artist,
                f"{match.confidence:.0%}",
                f"{format_time(match.own_start_s)}-{format_time(match.own_end_s)}",
                f"{format_time(match.start_s)}-{format_time(match.end_s)}",
                match.id,
            )
            for match in matches
        ]
        headers = ("Title", "Artist", "Sure", "In this song", "In that one", "ID")
        print_table(headers, rows, no_wrap=headers[2:])


def _print_groups(groups: list[list[Song]], as_json: bool) -> None:
    if as_json:
        for number, songs in enumerate(groups, 1):
            print_json({"group": number, "songs": list(map(asdict, songs))})
    elif groups:
        rows = [
            (number, song.title, song.artist, song.id)
            for number, songs in enumerate(groups, 1)
            for song in songs
        ]
        print_table(("Group", "Title", "Artist", "ID"), rows, no_wrap=("Group", "ID"))
    print_stderr(f"{format_count(len(groups), 'group')} of songs that are alike.")
