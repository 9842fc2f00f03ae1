"""Copying a library between a local directory and a cluster."""

from contextlib import closing
from functools import partial

from humdex.catalogue.database import Catalogue
from humdex.catalogue.library_copy import CopyReport, copy_library
from humdex.catalogue.uploads import UploadStore
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.cluster.uploads import S3Uploads
from humdex_services.jobs.connections import open_catalogue
from humdex_services.settings import Settings


def move_library(settings: Settings, *, to_cluster: bool, allow_missing_uploads: bool = False) -> CopyReport:
    """Copy `settings.library` to the cluster, or the reverse. See `copy_library` for the failures."""
    store = ObjectStore(settings)
    copy = partial(copy_library, allow_missing_uploads=allow_missing_uploads)
    if to_cluster:
        with closing(Catalogue(settings.library)) as source:
            store.write_marker()
            with closing(open_catalogue(settings, create=True)) as target:
                return copy(UploadStore(source), S3Uploads(target, store))
    store.require_library()
    with (
        closing(open_catalogue(settings)) as source,
        closing(Catalogue(settings.library, create=True)) as target,
    ):
        return copy(S3Uploads(source, store), UploadStore(target))
