"""Builds each shard's index in a local directory and publishes it. Any number of hosts may run this."""

from humdex.catalogue.integrity import find_catalogue_problems
from humdex.catalogue.shards import delete_obsolete_snapshots, list_published_segments, list_shards
from humdex.library.indexing import merge_index, sync_index
from humdex.library.integrity import build_check_report
from humdex.results import CheckReport
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.cluster.replica import SEGMENTS_PREFIX, ShardReplica
from humdex_services.indexing import service
from humdex_services.jobs.connections import Connections

# Another host may be about to publish a segment that no snapshot references yet.
_UNPUBLISHED_SEGMENT_TTL_S = 3600


class ShardedIndexBuilder(service.IndexBuilder):
    """Maintains the index of every shard in the object store."""

    def __init__(self, connections: Connections) -> None:
        super().__init__(connections)
        self._store = ObjectStore(connections.settings)
        directory = connections.settings.server_directory / "building"
        self._store.write_marker()
        shards = list_shards(connections.settings.shards)
        self._replicas = {
            shard.name: ShardReplica(self._catalogue, self._store, shard, directory) for shard in shards
        }

    def publish_snapshot(self, *, rebuild: bool) -> int | None:
        """Publish every shard, from scratch if `rebuild`, and return the lowest published revision."""
        if rebuild:
            for replica in self._replicas.values():
                sync_index(replica.catalogue, rebuild=True)
        return min(_publish_shard(replica) for replica in self._replicas.values())

    def merge_segments(self) -> None:
        """Merge each shard's segments. This raises the revision, so the next build publishes the result."""
        for replica in self._replicas.values():
            merge_index(replica.catalogue)

    def check_integrity(self) -> CheckReport:
        """Verify the catalogue and every shard, and rebuild the shards that are missing or corrupt."""
        problems, repairs = find_catalogue_problems(self._catalogue), []
        self._catalogue.invalidate_snapshots()  # Makes each shard worker verify its local replica too.
        for name, replica in self._replicas.items():
            if not replica.verify_store():
                repairs.append(f"The index of {name} was missing or damaged, and has been rebuilt.")
            _publish_shard(replica, verify_all=True)
        return build_check_report(self._catalogue, problems, repairs)

    def delete_retired_segments(self) -> None:
        """Delete retired segments, and the snapshots published for a different shard count."""
        delete_obsolete_snapshots(self._catalogue, list(self._replicas))
        published_segments = list_published_segments(self._catalogue)
        ages_s = self._store.get_object_ages_s(SEGMENTS_PREFIX)
        expired_names = [name for name, age_s in ages_s.items() if age_s > _UNPUBLISHED_SEGMENT_TTL_S]
        self._store.delete_objects(
            [name for name in expired_names if name.rpartition("/")[2] not in published_segments]
        )


def _publish_shard(replica: ShardReplica, *, verify_all: bool = False) -> int:
    """Update the newer of the local and the published snapshot, publish it, and return its revision.

    With `verify_all`, every segment is verified first.
    """
    snapshot = replica.load_local_snapshot()
    if (replica.get_published_revision() or 0) > (snapshot.revision or 0):
        snapshot = replica.pull_snapshot(snapshot)
    snapshot = sync_index(replica.catalogue, loaded=None if verify_all else snapshot, verify_all=verify_all)
    replica.push_snapshot(snapshot)
    return snapshot.revision or 0


class ClusterIndexingService(service.IndexingService):
    builder_class = ShardedIndexBuilder
