"""Runs queries on the latest published snapshot. Never writes to the catalogue or the index."""

from dataclasses import asdict

from humdex.core.errors import HumdexError, InputError
from humdex.library.search import Searcher
from humdex.library.similarity import find_similar_songs
from humdex.library.snapshots import PublishedIndex
from humdex.results import SearchResult, SimilarResult
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.queries import Query
from humdex_services.jobs.recovery import RecoveryTask
from humdex_services.jobs.status import build_job_error
from humdex_services.kernel_cache import warm_up_kernels


class QueryService:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        if not connections.settings.is_cluster:  # In a cluster, the shard workers load the index.
            self._index = PublishedIndex(connections.catalogue, connections.broker.request_indexing)
        warm_up_kernels(connections.catalogue.compile_lock)
        RecoveryTask(connections)

    def run_task(self, job_id: str) -> str:
        """Claim and run the query `job_id`. Return its outcome, which Flower displays."""
        queries = self._connections.queries
        query = queries.claim_job(job_id)
        if query is None:
            return "nothing to do"
        try:
            result = self._run_query(query)
        except Exception as error:
            queries.mark_failed(job_id, build_job_error(error))
            if not isinstance(error, HumdexError):
                raise
            return "error"
        queries.mark_succeeded(job_id, asdict(result))
        return result.status if isinstance(result, SearchResult) else "similar"

    def _run_query(self, query: Query) -> SearchResult | SimilarResult:
        return self._search_index(self._index.open_searcher(query.deadline), query)

    def _search_index(self, searcher: Searcher, query: Query) -> SearchResult | SimilarResult:
        """Return the result of `query`, which `searcher` runs."""
        query_audio = self._connections.query_audio
        if query.similar_to:
            return find_similar_songs(searcher, query.similar_to, top=query.top, passage_count=query.passages)
        try:
            takes = query_audio.read(query.id, query.take_count)
            hint = query_audio.read_hint(query.id) if query.has_hint else ""
        except FileNotFoundError as error:
            raise InputError("The hum is no longer on the server. Send it again.") from error
        return searcher.search_takes(takes, query.build_options(hint))[0]
