"""Exceptions that requests to a server raise."""

from humdex.core.errors import HumdexError


class ServerNotReachedError(HumdexError):
    """No humdex server responded, or it stayed unavailable until the retry timeout."""


class ServerError(HumdexError):
    """The server rejected a request or failed to process it. `code` is the HTTP API's error code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
