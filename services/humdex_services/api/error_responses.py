"""The API's error responses: a machine-readable code and a human-readable message."""

from dataclasses import dataclass

HTTP_STATUS_BY_CODE = {
    "bad_input": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "song_not_found": 404,
    "job_not_found": 404,
    "method_not_allowed": 405,
    "song_changed": 409,
    "too_large": 413,
    "rate_limited": 429,
    "library_error": 500,
    "internal_error": 500,
    "queue_full": 503,
    "unavailable": 503,
    "disk_full": 507,
}


@dataclass
class ProblemError(Exception):
    code: str
    message: str
    retry_after_s: int | None = None

    @property
    def status(self) -> int:
        return HTTP_STATUS_BY_CODE[self.code]
