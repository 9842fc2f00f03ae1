"""Recognizing moved files, by pairing imported copies with the missing locations of the same songs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from humdex.results import COPY_TO_MOVE, AddResult, Place, Presence
from humdex.sync.diff import SyncDiff
from humdex.text.normalization import format_printable_path

_RENAMED_FRACTION = 0.5  # A missing directory was renamed if one sync finds more of its songs elsewhere.


def predict_missing_locations(diff: SyncDiff, results: Sequence[AddResult]) -> dict[int, Place]:
    """Return by key the missing locations of `diff`, and those whose file `results` gives to other songs."""
    song_ids_by_path, missing = defaultdict(set), dict(diff.missing_locations)
    for result in results:
        if result.status != "failed":
            song_ids_by_path[result.path].add(result.id)
    for file, locations in diff.changed_files.values():
        if song_ids := song_ids_by_path[format_printable_path(file.path)]:
            missing |= {
                location.key: location
                for location in locations
                if location.song_id not in song_ids and not location.pruned
            }
    return missing


def predict_presence(
    diff: SyncDiff, missing_keys: Collection[int], moved_keys: Collection[int]
) -> dict[int, Presence]:
    """Return by key the presence that a real sync would store for each location that a dry run found."""
    return {
        **dict.fromkeys(missing_keys, "missing"),
        **dict.fromkeys(diff.unavailable_paths, "away"),
        **dict.fromkeys([*diff.returned_locations, *moved_keys], "present"),
    }


def find_renamed_directory_locations(diff: SyncDiff, results: Sequence[AddResult]) -> dict[int, Place]:
    """Return by key the locations below each nonexistent directory whose songs are mostly in `results`."""
    song_ids, locations_by_directory = {result.id for result in results if result.change}, defaultdict(list)
    for key, directory in diff.unavailable_paths.items():
        locations_by_directory[directory].append(diff.missing_locations[key])
    return {
        location.key: location
        for directory, locations in locations_by_directory.items()
        if sum(location.song_id in song_ids for location in locations) > _RENAMED_FRACTION * len(locations)
        and not directory.exists()
        for location in locations
    }


def convert_copies_to_moves(
    results: Sequence[AddResult], missing_locations: Mapping[int, Place], *, dry_run: bool
) -> tuple[list[AddResult], set[int]]:
    """Pair each copy in `results` with a missing location of its song. Return the results and paired keys.

    An import reports a move as a copy if another file has the old path. With `dry_run` it updates no
    location, so its moves are paired too.
    """
    keys_by_song_id, paired_keys, converted_results = defaultdict(list), set(), []
    for key, location in missing_locations.items():
        keys_by_song_id[location.song_id].append(key)
    for result in results:
        needs_pairing = result.change in COPY_TO_MOVE or (dry_run and result.change in COPY_TO_MOVE.values())
        if needs_pairing and (keys := keys_by_song_id[result.id or ""]):
            paired_keys.add(keys.pop())
            result = replace(result, change=COPY_TO_MOVE.get(result.change, result.change))
        converted_results.append(result)
    return converted_results, paired_keys
