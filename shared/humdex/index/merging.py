"""The merge policy for segments. Each segment adds to query time, so their sizes grow geometrically.

Sizes are in seconds of melody. Small segments are merged while a change is published, and large ones
afterwards.
"""

from collections.abc import Sequence

from humdex.index.snapshot import SnapshotPart

MAX_SEGMENT_S = 2_000_000  # Bounds the memory of a build.
_MAX_SMALL_SEGMENT_S = 20_000  # Bounds the latency of publishing a change.
_ALWAYS_MERGED_S = 600  # Rebuilding a segment this small costs less than searching it separately.
_MERGE_RATIO = 2  # Each line is then rebuilt only as often as the library doubles.
_MAX_REMOVED_SHARE = 0.3  # Removed lines still consume a search's budget.


def select_parts_to_keep(parts: Sequence[SnapshotPart], new_s: float) -> list[SnapshotPart]:
    """Return the `parts` that are not rebuilt when `new_s` seconds of melody are added.

    The new segment absorbs each small segment that is not much larger than it is.
    """
    retained = [
        part for part in parts if part.live_s > _MAX_SMALL_SEGMENT_S or not _has_many_removed_lines(part)
    ]
    retained.sort(key=lambda part: -part.live_s)
    rebuilt_s = new_s + sum(part.live_s for part in parts if part not in retained)
    while retained and rebuilt_s:
        if retained[-1].live_s > min(max(_MERGE_RATIO * rebuilt_s, _ALWAYS_MERGED_S), _MAX_SMALL_SEGMENT_S):
            break
        rebuilt_s += retained.pop().live_s
    return retained


def select_parts_to_merge(parts: Sequence[SnapshotPart]) -> list[SnapshotPart]:
    """Return large `parts` of similar size, or else one with many removed lines. Empty if no merge is due."""
    large = sorted(
        (part for part in parts if part.live_s > _MAX_SMALL_SEGMENT_S), key=lambda part: part.live_s
    )
    run: list[SnapshotPart] = []
    for part in large:
        run_s = sum(member.live_s for member in run)
        if part.live_s <= min(_MERGE_RATIO * run_s, MAX_SEGMENT_S - run_s):
            run.append(part)
        elif len(run) > 1:
            break
        else:
            run = [part]
    return run if len(run) > 1 else [part for part in large if _has_many_removed_lines(part)][:1]


def _has_many_removed_lines(part: SnapshotPart) -> bool:
    """Return whether more than `_MAX_REMOVED_SHARE` of the lines of `part` are removed."""
    return len(part.removed_ids) > _MAX_REMOVED_SHARE * len(part.segment.line_ids)
