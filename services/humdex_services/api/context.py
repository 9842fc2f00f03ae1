"""The state that every view receives."""

from dataclasses import dataclass
from threading import Semaphore

from humdex.library.served_service import ServedService
from humdex_services.api.access import Access
from humdex_services.api.metrics import Metrics
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.manager import JobManager
from humdex_services.settings import Settings


@dataclass(frozen=True)
class RequestContext:
    """All fields but `access` are shared by a process's requests.

    `long_poll_slots` limits concurrent waits.
    """

    settings: Settings
    library: ServedService
    connections: Connections
    jobs: JobManager
    metrics: Metrics
    long_poll_slots: dict[Access, Semaphore]
    access: Access = Access.PUBLIC

    @property
    def is_owner(self) -> bool:
        return self.access == Access.WRITE

    def redact_message(self, message: str) -> str:
        """Return `message` for the owner, or else generic text, since it may contain the library's path."""
        return message if self.is_owner else "The server cannot use its library. Tell its operator."
