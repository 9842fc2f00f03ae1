"""A process's connections in a cluster, where files and the index are in the object store."""

from dataclasses import replace

from humdex.catalogue.shards import list_published_segments
from humdex.results import Stats
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.cluster.uploads import S3QueryAudioStore, S3Uploads
from humdex_services.jobs.connections import Connections


class ClusterConnections(Connections):
    def read_stats(self) -> Stats:
        """Return the library's statistics, with the index size of all published shards."""
        segments = list_published_segments(self.catalogue, self.settings.shard_names)
        sizes_bytes = [segment["size_bytes"] for segment in segments.values()]
        return replace(super().read_stats(), index_bytes=sum(sizes_bytes), index_segments=len(sizes_bytes))

    def _open_file_stores(self) -> tuple[S3QueryAudioStore, S3Uploads]:
        store = ObjectStore(self.settings)
        return S3QueryAudioStore(store), S3Uploads(self.catalogue, store)
