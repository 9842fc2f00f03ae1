"""One process's connections to the catalogue, Redis and file storage."""

from humdex.catalogue.database import Catalogue
from humdex.catalogue.postgres import PostgresCatalogue
from humdex.catalogue.statistics import read_stats
from humdex.catalogue.uploads import UploadStore
from humdex.results import Stats
from humdex_services.jobs.broker import Broker
from humdex_services.jobs.durable_jobs import DurableJobs
from humdex_services.jobs.queries import QueryJobs
from humdex_services.jobs.query_audio import QueryAudioStore
from humdex_services.settings import Settings


def open_catalogue(settings: Settings, *, create: bool = False) -> Catalogue:
    """Open the SQLite catalogue, or PostgreSQL in a cluster. With `create`, create it if it is missing."""
    if not settings.is_cluster:
        return Catalogue(settings.library, create=create)
    settings.library.mkdir(parents=True, exist_ok=True)
    return PostgresCatalogue(settings.catalogue_url, settings.library, create=create)


class Connections:
    """The catalogue, broker, file stores and job stores that `settings` specifies."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalogue = open_catalogue(settings, create=True)
        self.broker = Broker(settings)
        self.query_audio, self.uploads = self._open_file_stores()
        self.queries = QueryJobs(settings, self.broker, self.query_audio)
        self.durable = DurableJobs(settings, self.catalogue, self.broker, self.uploads)

    def close(self) -> None:
        self.broker.close()
        self.catalogue.close()

    def read_stats(self) -> Stats:
        """Return the library's statistics."""
        return read_stats(self.catalogue)

    def _open_file_stores(self) -> tuple[QueryAudioStore, UploadStore]:
        return QueryAudioStore(self.settings.query_audio_directory), UploadStore(self.catalogue)
