"""Storing takes as confirmed hums of a song, with a confirmation prompt if the song is an unlikely match."""

from collections.abc import Sequence

import click

from humdex.results import AddResult, Match, SearchResult, SongDetails
from humdex.validation.options import Audio
from humdex_client.cli.libraries import AnyLibrary
from humdex_client.cli.options import format_remove_command
from humdex_client.cli.terminal import format_song_name, print_stderr, show_spinner

# Above this, a song is more probable than all others together. Also in hum-confirmation.js.
_LIKELY_CONFIDENCE = 0.5


def confirm_storing_hum(song: Match | SongDetails, result: SearchResult, *, can_prompt: bool) -> bool:
    """Return whether to store the hum. If `song` is unlikely in `result`, warn; prompt if `can_prompt`."""
    if not (warning := _build_warning(song, result)):
        return True
    print_stderr(warning, color="yellow")
    return not can_prompt or click.confirm("Keep it all the same?", default=False, err=True)


def _build_warning(song: Match | SongDetails, result: SearchResult) -> str | None:
    song_name = format_song_name(song.title, song.artist)
    match = next((match for match in result.results if match.id == song.id), None)
    if not match or not match.takes:
        return f"The hum does not sound like {song_name}."
    if match.confirmed_hum_id:
        return f"The result {song_name} rests on an earlier confirmed hum, which may be a mistake."
    if match.confidence <= _LIKELY_CONFIDENCE or result.partial:
        return f"{song_name} was not the likely answer to this hum ({match.confidence:.0%} sure)."
    return None


def store_confirmed_hums(library: AnyLibrary, song_id: str, takes: Sequence[Audio]) -> list[AddResult]:
    """Store each of `takes` as a reference of `song_id`, and print the commands that undo that."""
    with show_spinner("Keeping the hum"):
        results = [library.keep_hum(song_id, take) for take in takes]
    song = library.song(song_id)
    added_hashes = {result.sha256 for result in results if result.status == "added"}
    song_name = format_song_name(song.title, song.artist)
    print_stderr(f"Kept the hum for {song_name}." if added_hashes else f"{song_name} has this hum already.")
    # In descending order, because a removal renumbers the later references.
    for number, reference in reversed(list(enumerate(song.references, 1))):
        if reference.sha256 in added_hashes:
            print_stderr(f"To undo that: {format_remove_command(song.id, number)}")
    return results
