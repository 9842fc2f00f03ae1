"""`humdex sync`."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import click

from humdex.core.help_messages import format_outdated_hint
from humdex.results import SyncChange, SyncReport, SyncStatus
from humdex_client.cli.commands.add import show_import_progress
from humdex_client.cli.libraries import AnyLibrary, LibraryLocation, open_library
from humdex_client.cli.options import add_library_options, json_option
from humdex_client.cli.terminal import format_count, format_song_name, print_json, print_stderr, print_stdout

STATUS_LABELS: dict[SyncStatus, str] = {
    "added": "added",
    "copied": "copied",
    "moved": "moved",
    "retagged": "retagged",
    "copied_and_retagged": "copied and retagged",
    "moved_and_retagged": "moved and retagged",
    "replaced": "replaced",
    "returned": "back again",
    "copy_gone": "gone, with a copy left",
    "missing": "missing",
    "removed": "pruned",
    "ignored": "left out",
    "unreachable": "out of reach",
    "failed": "failed",
}
STATUS_COLORS = {"missing": "yellow", "removed": "yellow", "unreachable": "red", "failed": "red"}
MAX_LISTED_CHANGES = 20  # For each routine status. `--json` and `--dry-run` list them all.


@click.command("sync")
@click.argument("directories", metavar="[FOLDER]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--prune", is_flag=True, help="Hide the songs whose files are missing, until their music returns."
)
@click.option("--dry-run", is_flag=True, help="Print what would happen, and change nothing.")
@click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help='Exclude these files or directories from now on. May be repeated; "" for none.',
)
@click.option("--watch", is_flag=True, help="Keep running, and sync after each change.")
@click.option("--forget", is_flag=True, help="Stop syncing these directories. Their songs stay.")
@json_option
@add_library_options
def sync_directories(
    directories: tuple[str, ...],
    prune: bool,
    dry_run: bool,
    exclude: tuple[str, ...],
    watch: bool,
    forget: bool,
    as_json: bool,
    location: LibraryLocation,
) -> None:
    """Synchronize the library with directories of music.

    Adds new files, updates moved or retagged ones, and reports missing ones. The directories are
    stored, so a later `humdex sync` needs no FOLDER. Your files are never changed.

    \b
    Examples:
      humdex sync ~/Music --exclude Podcasts
      humdex sync --prune --dry-run
      humdex sync --watch
    """
    if "" in directories:
        raise click.UsageError("A FOLDER is empty. For the current directory, give '.'.")
    if watch and dry_run:
        raise click.UsageError("Give --watch or --dry-run, not both.")
    if forget and (not directories or prune or dry_run or exclude or watch):
        raise click.UsageError("--forget takes the directories, and no other option.")
    with open_library(location) as library:
        if forget:
            library.forget(directories)
            print_stderr(f"Forgot {format_count(len(directories), 'sync root')}. Their songs stay.")
            return
        with show_import_progress(library, "Syncing") as bar:
            report = library.sync(
                directories,
                prune=prune,
                dry_run=dry_run,
                exclude=exclude or None,
                progress=bar.set_file_counts,
                time_left=bar.set_remaining_time,
            )
        _print_sync_report(report, prune=prune, dry_run=dry_run, as_json=as_json)
        if not as_json and (outdated_count := library.count_outdated_songs()):
            print_stderr(format_outdated_hint(outdated_count))
        if watch:
            report = _watch_directories(library, directories, report, prune=prune, as_json=as_json)
    sys.exit(0 if report.ok else 1)


def _watch_directories(
    library: AnyLibrary, directories: Sequence[str], report: SyncReport, *, prune: bool, as_json: bool
) -> SyncReport:
    """Print each report that has a change absent from the previous `report`, and return the last one."""
    from humdex.sync.roots import make_absolute_paths

    registered_paths = library.folders()  # Another process may have unregistered some during the first sync.
    paths = [path for path in make_absolute_paths(directories) if path.resolve() in registered_paths]
    if paths or not directories:
        reports = library.watch(paths, prune=prune)
        print_stderr("Watching for changes. Ctrl-C stops.")
        for next_report in reports:
            if set(next_report.changes) - set(report.changes):
                _print_sync_report(next_report, prune=prune, dry_run=False, as_json=as_json)
            report = next_report
    print_stderr("Stopped watching, since the directories are no longer registered.")
    return report


def _print_sync_report(report: SyncReport, *, prune: bool, dry_run: bool, as_json: bool) -> None:
    counts = Counter[str]()
    for change in report.changes:
        counts[change.status] += 1
        if as_json:
            print_json(asdict(change))
        elif dry_run or _is_warning(change) or counts[change.status] <= MAX_LISTED_CHANGES:
            print_stdout(_format_change(change, dry_run=dry_run), color=STATUS_COLORS.get(change.status))
    hum_count = sum(change.kept_hums for change in report.changes)
    if as_json:
        totals = {status: counts[status] for status in STATUS_LABELS} | {"unchanged": report.unchanged}
        print_json({"status": "summary", **totals, "kept_hums": hum_count, "dry_run": dry_run})
    parts = [f"{counts[status]:,} {label}" for status, label in STATUS_LABELS.items() if counts[status]]
    summary = "; ".join([*parts, f"{report.unchanged:,} unchanged"])
    print_stderr(f"Dry run, so nothing was done: {summary}." if dry_run else f"{summary}.")
    if counts["missing"] and not prune:
        print_stderr("`humdex sync --prune` would hide what is missing.")
    if counts["removed"] and not dry_run:
        print_stderr("Pruned songs come back with their files. `humdex list --pruned` shows them.")


def _is_warning(change: SyncChange) -> bool:
    """Return whether `change` is listed beyond `MAX_LISTED_CHANGES`. Ignored files recur at every sync."""
    return change.status in STATUS_COLORS or (bool(change.reason) and change.status != "ignored")


def _format_change(change: SyncChange, *, dry_run: bool) -> str:
    label = (
        "Would prune" if change.status == "removed" and dry_run else STATUS_LABELS[change.status].capitalize()
    )
    song_prefix = f"{format_song_name(change.title, change.artist)} [{change.id}]: " if change.title else ""
    line = f"{label}: {song_prefix}{change.path}"
    if change.reason:
        line += f" ({change.reason})"
    if change.kept_hums:
        verb = "stays" if change.kept_hums == 1 else "stay"
        line += f" (Its {format_count(change.kept_hums, 'kept hum')} {verb} stored.)"
    return line
