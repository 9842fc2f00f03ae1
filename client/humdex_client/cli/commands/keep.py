"""`humdex keep`."""

from dataclasses import asdict

import click

from humdex.core.limits import MAX_RESULTS
from humdex.validation.options import SearchOptions
from humdex_client.cli.hum_confirmation import confirm_storing_hum, store_confirmed_hums
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import add_library_options, json_option, song_id_argument
from humdex_client.cli.query import run_query
from humdex_client.cli.terminal import is_interactive, print_json


@click.command("keep")
@song_id_argument()
@click.argument("file", type=click.Path(readable=False))
@json_option
@add_library_options
def store_hum(song_id: str, file: str, as_json: bool, location: LibraryLocation) -> None:
    """Store a hum as a reference of its song, so that similar hums find the song.

    On a terminal, it asks first unless the song is the likely match for the hum.

    \b
    Example:
      humdex keep ID hum.m4a
    """
    with open_library(location) as library:
        song = library.song(song_id)
        result = run_query(library, [file], SearchOptions(top=MAX_RESULTS))
        # Without a melody, `store_confirmed_hums` raises an error that gives the cause.
        has_melody = result.status in ("match", "unsure")
        if has_melody and not confirm_storing_hum(song, result, can_prompt=is_interactive() and not as_json):
            return
        [add_result] = store_confirmed_hums(library, song.id, [file])
    if as_json:
        print_json(asdict(add_result) | {"path": file})
