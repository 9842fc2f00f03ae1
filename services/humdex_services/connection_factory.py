"""Selects the single-host or the cluster implementation of a process's connections."""

from humdex_services.jobs.connections import Connections
from humdex_services.settings import Settings


def open_connections(settings: Settings) -> Connections:
    """Return new connections, and create the library if it is missing.

    Call once per process, after any fork.
    """
    if not settings.is_cluster:
        return Connections(settings)

    from humdex_services.cluster.connections import ClusterConnections

    return ClusterConnections(settings)
