"""The maintenance commands: `stats`, `check` and `reindex`."""

import sys
from dataclasses import asdict

import click

from humdex.core.help_messages import format_outdated_hint
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import add_library_options, json_option
from humdex_client.cli.table import print_table
from humdex_client.cli.terminal import format_count, print_json, print_stderr, print_stdout, show_spinner


@click.command("stats")
@json_option
@add_library_options
def show_stats(as_json: bool, location: LibraryLocation) -> None:
    """Show where the library is and how much it holds.

    \b
    Example:
      humdex stats --json
    """
    from rich.filesize import decimal

    with open_library(location) as library:
        stats = library.stats()
    if as_json:
        print_json(asdict(stats))
        return
    kinds_text = ", ".join(f"{kind}: {count:,}" for kind, count in stats.references_by_kind.items() if count)
    rows = [
        ("Folder", stats.folder),
        ("Songs", f"{stats.songs:,}"),
        ("References", f"{stats.references:,} ({kinds_text})" if kinds_text else 0),
        ("Melody", f"{format_count(stats.lines, 'line')}, {stats.melody_s / 60:,.1f} minutes"),
        ("Catalogue", decimal(stats.catalogue_bytes)),
        ("Index", f"{decimal(stats.index_bytes)} in {format_count(stats.index_segments, 'segment')}"),
    ]
    print_table(("", ""), rows)
    if stats.outdated_songs:
        print_stdout(format_outdated_hint(stats.outdated_songs), color="yellow")


@click.command("check")
@json_option
@add_library_options
def check_library(as_json: bool, location: LibraryLocation) -> None:
    """Verify the library and repair its index.

    Exits with 1 if the catalogue or a stored melody is damaged.

    \b
    Example:
      humdex check --library /backups/humdex
    """
    with show_spinner("Checking"), open_library(location) as library:
        report = library.check()
    if as_json:
        print_json({"ok": report.ok, **asdict(report)})
    else:
        for repair in report.repairs:
            print_stdout(f"Repaired: {repair}", color="yellow")
        for problem in report.problems:
            print_stdout(f"Problem: {problem}", color="red")
        for warning in report.doubts:
            print_stdout(warning, color="yellow")
        outcome = "all is well" if report.ok else format_count(len(report.problems), "problem")
        if report.ok and report.doubts:
            outcome = f"no damage, but {format_count(len(report.doubts), 'song')} to look at"
        print_stdout(
            f"Checked {format_count(report.songs, 'song')} "
            f"and {format_count(report.lines, 'melody line')}: {outcome}."
        )
    sys.exit(0 if report.ok else 1)


@click.command("reindex")
@add_library_options
def rebuild_index(location: LibraryLocation) -> None:
    """Rebuild the search index from the stored melodies.

    \b
    Example:
      humdex reindex
    """
    with show_spinner("Indexing"), open_library(location) as library:
        stats = library.reindex()
    print_stderr(
        f"Indexed {format_count(stats.lines, 'melody line')} of {format_count(stats.songs, 'song')}."
    )
