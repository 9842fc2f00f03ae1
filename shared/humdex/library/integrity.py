"""The integrity check of a catalogue and its local index."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from humdex.catalogue.database import Catalogue
from humdex.catalogue.integrity import find_catalogue_problems
from humdex.catalogue.statistics import read_stats
from humdex.core.errors import LibraryError
from humdex.core.paths import INDEX_DIRECTORY
from humdex.index.snapshot import load_snapshot
from humdex.library.indexing import sync_index
from humdex.library.reference_mismatches import find_reference_mismatches
from humdex.results import CheckReport


def check_library(catalogue: Catalogue) -> CheckReport:
    """Verify the database, every melody and every index file, and repair the index."""
    with ThreadPoolExecutor(1) as executor:  # zlib releases the GIL.
        verification = executor.submit(load_snapshot, catalogue.directory / INDEX_DIRECTORY, verify_all=True)
        catalogue_revision = catalogue.get_revision()
        problems = find_catalogue_problems(catalogue)
    repairs = []
    index_revision = verification.result().revision
    if index_revision != catalogue_revision:
        fault = "missing, damaged or of another version" if index_revision is None else "behind the catalogue"
        try:
            sync_index(catalogue, verify_all=True)
            repairs.append(f"The index was {fault}, and has been rebuilt.")
        except LibraryError as error:
            problems.append(f"The index is {fault}. {error}")
    return build_check_report(catalogue, problems, repairs)


def build_check_report(catalogue: Catalogue, problems: Sequence[str], repairs: Sequence[str]) -> CheckReport:
    """Return a report of `problems` and `repairs`, with the library's counts and reference mismatches."""
    stats = read_stats(catalogue)
    mismatches = tuple(find_reference_mismatches(catalogue))
    return CheckReport(stats.songs, stats.lines, tuple(problems), tuple(repairs), mismatches)
