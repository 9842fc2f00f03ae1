"""Detecting changes in sync roots by polling, since network drives and container mounts send no events."""

import time
from collections.abc import Callable, Iterator, Sequence

from humdex.sync.roots import SyncRoot
from humdex.sync.scanner import RootScan, scan_root

_MIN_POLL_INTERVAL_S = 1.0
_POLL_INTERVAL_PER_SCAN_TIME = 50  # Polling uses at most 2% of a core, or of a file server's time.
_MAX_DEBOUNCE_S = 60.0  # One long download must not delay the sync of other files for longer.


class DirectoryWatcher:
    """Polls the roots that `list_roots` returns. `poll_interval_s` is the delay before the next poll."""

    def __init__(self, list_roots: Callable[[], Sequence[SyncRoot]]) -> None:
        self._list_roots = list_roots
        self._latest_hash = self._synced_hash = self._hash_roots()
        self._debounce_start_s = 0.0

    def poll(self) -> bool | None:
        """Scan the roots. Return None if no sync is due, else whether they equal the previous scan."""
        previous_hash, self._latest_hash = self._latest_hash, self._hash_roots()
        now_s = time.monotonic()
        if previous_hash == self._synced_hash:
            self._debounce_start_s = now_s
        is_stable = self._latest_hash == previous_hash
        is_overdue = now_s > self._debounce_start_s + _MAX_DEBOUNCE_S
        if self._latest_hash == self._synced_hash or not (is_stable or is_overdue):
            return None
        # An unstable state is synced again once it is stable.
        self._synced_hash, self._debounce_start_s = self._latest_hash if is_stable else 0, now_s
        return is_stable

    def iter_changes(self) -> Iterator[bool]:
        """Poll indefinitely. Whenever a sync is due, yield whether the roots are stable."""
        while True:
            time.sleep(self.poll_interval_s)
            if (is_stable := self.poll()) is not None:
                yield is_stable

    def _hash_roots(self) -> int:
        """Return a hash of the roots' current state, and scale `poll_interval_s` to the scan's duration."""
        start_s = time.monotonic()
        state_hash = hash(tuple(_hash_scan(scan_root(root)) for root in self._list_roots()))
        scan_time_s = time.monotonic() - start_s
        self.poll_interval_s = max(_MIN_POLL_INTERVAL_S, _POLL_INTERVAL_PER_SCAN_TIME * scan_time_s)
        return state_hash


def _hash_scan(scan: RootScan) -> int:
    file_states = ((file.path, signature, change_time_ns) for file, signature, change_time_ns in scan.files)
    return hash((scan.directory, *file_states, *scan.tree.unreadable_directories))
