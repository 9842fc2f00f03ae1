"""The catalogue commands: `list`, `show`, `edit`, `remove`, `split` and `merge`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from humdex.results import LineInfo, MissingItem, PurgeReport, SongDetails
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import (
    add_library_options,
    json_option,
    metadata_option,
    song_id_argument,
    song_ids_argument,
)
from humdex_client.cli.table import print_table
from humdex_client.cli.terminal import (
    format_count,
    format_song_name,
    format_time,
    print_json,
    print_stderr,
    print_stdout,
)

reference_option = partial(click.option, "--reference", type=click.IntRange(min=1), metavar="N")


@click.command("list")
@click.argument("text", default="")
@click.option("--missing", is_flag=True, help="Only songs with a missing file.")
@click.option("--no-melody", is_flag=True, help="Only songs in which no melody was heard.")
@click.option("--pruned", is_flag=True, help="The songs that `sync --prune` has hidden.")
@json_option
@add_library_options
def list_songs(
    text: str, missing: bool, no_melody: bool, pruned: bool, as_json: bool, location: LibraryLocation
) -> None:
    """List the songs and their IDs.

    With TEXT, list only those whose tags, lyrics, file name or directories contain its words.

    \b
    Examples:
      humdex list
      humdex list beethoven --json
      humdex list --missing
    """
    if missing and no_melody:
        raise click.UsageError("Give --missing or --no-melody, not both.")
    lacking: MissingItem | None = "file" if missing else "melody" if no_melody else None
    with open_library(location) as library:
        songs = library.songs(text, lacking=lacking, pruned=pruned)
    if as_json:
        print_json(*map(vars, songs))
    elif songs:
        rows = [
            (
                song.id,
                song.title,
                song.artist,
                song.album,
                ", ".join(song.kinds),
                song.reference_count,
                format_time(song.duration_s) if song.duration_s else "no melody",
            )
            for song in songs
        ]
        headers = ("ID", "Title", "Artist", "Album", "Kind", "References", "Length")
        print_table(
            headers,
            rows,
            no_wrap=("ID", "References", "Length"),
            optional=("References", "Kind", "Album", "Length"),
        )
    else:
        print_stderr(_describe_empty_listing(text, lacking, pruned))


def _describe_empty_listing(text: str, lacking: MissingItem | None, pruned: bool) -> str:
    if pruned:
        return "No pruned song matches." if text or lacking == "melody" else "No song is pruned."
    if lacking:
        return f"No song with those words lacks a {lacking}." if text else f"No song lacks a {lacking}."
    return f"No song has the words {text!r}." if text else "No songs yet. Add some with `humdex sync FOLDER`."


@click.command("show")
@song_id_argument(metavar="[ID]", required=False)
@click.option("--external-id", metavar="TEXT", help="Your own id for the song, instead of ID.")
@json_option
@add_library_options
def show_song(song_id: str | None, external_id: str | None, as_json: bool, location: LibraryLocation) -> None:
    """Show a song, its files and their melody lines.

    \b
    Examples:
      humdex show ID
      humdex show --external-id track-17
    """
    if (song_id is None) == (external_id is None):
        raise click.UsageError("Give either an ID or --external-id.")
    with open_library(location) as library:
        song = library.song(song_id or "", external_id=external_id)
    if as_json:
        print_json(asdict(song))
        return
    print_stdout(format_song_name(song.title, song.artist), bold=True)
    if song.album:
        print_stdout(f"{song.album}, track {song.track}" if song.track else song.album)
    print_stdout(f"ID {song.id}")
    if song.pruned:
        print_stdout("Pruned: it is hidden from searches and listings until its music returns.")
    if song.external_id:
        print_stdout(f"External id {song.external_id}")
    if song.metadata:
        print_stdout(f"Metadata {json.dumps(song.metadata, ensure_ascii=False)}")
    for number, reference in enumerate(song.references, 1):
        print_stdout()
        tune_suffix = f", tune {reference.tune_number}" if reference.tune_number > 1 else ""
        source = f"{reference.path or '-'}{tune_suffix}{', missing' if reference.missing else ''}"
        print_stdout(f"Reference {number}: {source} ({reference.kind}, read by {reference.extractor})")
        for copy_path in reference.copies:
            print_stdout(f"Also in {copy_path}")
        if reference.lines:
            print_line_table(reference.lines)
        else:
            print_stdout("No melody was heard in it.")


@click.command("edit")
@song_id_argument()
@click.option("--title", help="The new title.")
@click.option("--artist", help='The new artist, or "" for none.')
@click.option("--external-id", metavar="TEXT", help='Your own id for the song, or "" for none.')
@metadata_option(help="A small JSON object that replaces the song's.")
@add_library_options
def edit_song(song_id: str, location: LibraryLocation, **changes: Any) -> None:
    """Change a song's title, artist, external id or metadata.

    \b
    Example:
      humdex edit ID --title "Ode to Joy" --artist Beethoven
    """
    if all(value is None for value in changes.values()):
        raise click.UsageError("Give --title, --artist, --external-id or --metadata.")
    with open_library(location) as library:
        song = library.edit(song_id, **changes)
    print_stderr(f"Song {song.id} is now {format_song_name(song.title, song.artist)}.")


@click.command("remove")
@song_ids_argument(metavar="[ID]...")
@reference_option(help="Only this reference, as `show` numbers it.")
@click.option("--pruned", is_flag=True, help="Permanently delete everything that `sync --prune` has hidden.")
@add_library_options
def remove_songs(
    song_ids: tuple[str, ...], reference: int | None, pruned: bool, location: LibraryLocation
) -> None:
    """Remove songs, or one song's reference. Your files stay.

    `sync` does not add a removed song again. `add` does.

    \b
    Examples:
      humdex remove ID ID
      humdex remove ID --reference 2
      humdex remove --pruned
    """
    if pruned == bool(song_ids) or (pruned and reference):
        raise click.UsageError("Give either one or more IDs, or only --pruned.")
    if reference and len(song_ids) > 1:
        raise click.UsageError("--reference takes one ID.")
    with open_library(location) as library:
        if pruned:
            _print_purge_report(library.remove_pruned())
        # Resolve every ID first, so that nothing is removed if one is unknown.
        for song_id in dict.fromkeys([library.song(song_id).id for song_id in song_ids]):
            song = library.remove(song_id, reference=reference)
            prefix = f"reference {reference} ({song.references[0].kind}) of " if reference else ""
            hum_count = 0 if reference else _count_confirmed_hums(song)
            suffix = f", and its {format_count(hum_count, 'kept hum')}" if hum_count else ""
            print_stderr(f"Removed {prefix}{format_song_name(song.title, song.artist)}{suffix}.")


@click.command("split")
@song_id_argument()
@reference_option(required=True, help="The reference, as `show` numbers it.")
@json_option
@add_library_options
def split_song(song_id: str, reference: int, as_json: bool, location: LibraryLocation) -> None:
    """Make one of a song's references a song of its own.

    \b
    Example:
      humdex split ID --reference 2
    """
    with open_library(location) as library:
        _print_changed_song(
            library.split(song_id, reference=reference), f"Reference {reference} is now song", as_json
        )


@click.command("merge")
@song_ids_argument(metavar="ID...", required=True)
@json_option
@add_library_options
def merge_songs(song_ids: tuple[str, ...], as_json: bool, location: LibraryLocation) -> None:
    """Make several songs one, with the first one's ID and names.

    \b
    Example:
      humdex merge ID ID
    """
    if len(song_ids) < 2:
        raise click.UsageError("Give at least two IDs.")
    with open_library(location) as library:
        _print_changed_song(library.merge(song_ids), "They are now song", as_json)


def _count_confirmed_hums(song: SongDetails) -> int:
    return sum(reference.is_kept_hum for reference in song.references)


def _print_purge_report(report: PurgeReport) -> None:
    hum_count = sum(map(_count_confirmed_hums, report.songs))
    message = f"Removed {format_count(len(report.songs), 'pruned song')}"
    if hum_count:
        message += f" with {format_count(hum_count, 'kept hum')}"
    if report.reference_count:
        message += f", and {format_count(report.reference_count, 'pruned reference')} of other songs"
    print_stderr(f"{message}.")


def _print_changed_song(song: SongDetails, message_prefix: str, as_json: bool) -> None:
    if as_json:
        print_json(asdict(song))
    references_text = format_count(len(song.references), "reference")
    print_stderr(
        f"{message_prefix} {song.id}, {format_song_name(song.title, song.artist)}, with {references_text}."
    )


def print_line_table(lines: Sequence[LineInfo]) -> None:
    rows = [
        (number, line.name, line.origin, f"{line.prominence:.2f}", format_time(line.duration_s))
        for number, line in enumerate(lines, 1)
    ]
    headers = ("Line", "Name", "Origin", "Prominence", "Length")
    print_table(headers, rows, no_wrap=("Line", "Prominence", "Length"))
