"""`humdex add`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from humdex.results import AddResult
from humdex.validation.labels import METADATA_UNCHANGED_WARNING
from humdex_client.cli.libraries import AnyLibrary, LibraryLocation, open_library
from humdex_client.cli.options import (
    add_library_options,
    extractor_option,
    json_option,
    kind_option,
    metadata_option,
)
from humdex_client.cli.terminal import (
    FileProgress,
    escape_unprintable,
    format_count,
    print_json,
    print_stderr,
    print_summary,
    show_file_progress,
)

if TYPE_CHECKING:
    from humdex.ingest.sources import Source, Sources

MAX_FILE_NAME_CHARS = 24  # The name and the progress bar then fit in 80 columns.


@click.command("add")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--manifest",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE.csv",
    help="A table with the columns path,title,artist,kind,external_id,meta_*. Only path is required.",
)
@kind_option
@click.option("--title", help="The song's title. Files with one title and artist become one song.")
@click.option("--artist", help="The song's artist.")
@click.option("--external-id", metavar="TEXT", help="Your own id for the song. A known one updates it.")
@metadata_option(help="A small JSON object that is returned with every match.")
@extractor_option
@json_option
@add_library_options
def add_songs(
    paths: tuple[str, ...], manifest: Path | None, as_json: bool, location: LibraryLocation, **options: Any
) -> None:
    """Add recordings, scores, MIDI files, ring tones, hums or pitch tracks.

    A PATH is a file or a directory. What the library already has is skipped, so running the same
    command again resumes it. Your files are never changed. To give stored songs another
    extractor, use `humdex extract`.

    \b
    Examples:
      humdex add ~/Music tunes/*.mid
      humdex add me.wav --kind hum --title "Ode to Joy" --artist Beethoven
      humdex add --manifest songs.csv
    """
    if not paths and manifest is None:
        raise click.UsageError("Give a PATH, or --manifest.")
    if "" in paths:
        raise click.UsageError("A PATH is empty. For the current directory, give '.'.")
    from humdex import read_manifest

    sources: list[str | Source] = [*paths, *(read_manifest(manifest) if manifest else [])]
    with open_library(location) as library:
        results = add_with_progress(library, sources, **options)
    if as_json:
        print_json(*map(_build_json_record, results))
    print_add_report(results)
    sys.exit(1 if any(result.status == "failed" for result in results) else 0)


def add_with_progress(library: AnyLibrary, sources: Sources, **options: Any) -> list[AddResult]:
    with show_import_progress(library, "Adding") as bar:
        return library.add(sources, progress=bar.set_file_counts, time_left=bar.set_remaining_time, **options)


@contextmanager
def show_import_progress(library: AnyLibrary, activity: str) -> Iterator[FileProgress]:
    """Display a progress bar labelled `activity`, or with the file that a remote `library` is uploading."""
    with show_file_progress(activity) as bar:

        def show_upload(path: Path, sent_fraction: float) -> None:
            file_name = escape_unprintable(path.name)[:MAX_FILE_NAME_CHARS]
            bar.set_label(f"Sending {file_name} {sent_fraction:.0%}" if sent_fraction < 1 else activity)

        library.on_upload_progress = show_upload
        yield bar


def print_add_report(results: list[AddResult]) -> None:
    """Print the failures and warnings in `results`, then the count of each outcome, on standard error."""
    for result in results:
        if result.status == "failed":
            print_stderr(f"Failed: {result.path}: {result.reason}", color="red")
        elif result.change == "ignored":
            print_stderr(f"Left out: {result.path}: {result.reason}", color="yellow")
        elif _has_warning(result):
            verb = "Added" if result.status == "added" else "Kept"
            print_stderr(f"{verb} {result.title}: {result.path}: {result.reason}", color="yellow")
    counts = Counter(map(_get_outcome, results))
    added_ids = {result.id for result in results if result.status == "added" and not _is_update(result)}
    headline = f"Added {format_count(len(added_ids), 'song')}"
    if counts["added"] != len(added_ids):
        headline += f" from {format_count(counts['added'], 'reference')}"
    print_summary(
        headline,
        {
            "updated": counts["updated"],
            "already in the library": counts["skipped"],
            "left out": counts["ignored"],
            "failed": counts["failed"],
        },
    )


def _has_warning(result: AddResult) -> bool:
    if result.status == "added" or result.change == "ignored":
        return bool(result.reason)
    return result.reason == METADATA_UNCHANGED_WARNING


def _get_outcome(result: AddResult) -> str:
    if result.change == "ignored":
        return "ignored"
    return "updated" if _is_update(result) else result.status


def _is_update(result: AddResult) -> bool:
    return result.change in ("updated", "replaced")


def _build_json_record(result: AddResult) -> dict[str, object]:
    if result.status == "failed":
        return {"path": result.path, "status": result.status, "error": result.reason}
    record = {
        name: value
        for name, value in asdict(result).items()
        if name != "reason" and (value or name not in ("change", "sha256"))
    }
    return record | {"note": result.reason} if _has_warning(result) else record
