"""`RemoteLibrary`: the methods of `humdex.Library`, over the HTTP API."""

from humdex.library.base import BaseLibrary
from humdex_client.remote.backend import HttpBackend
from humdex_client.remote.connection import Connection
from humdex_client.remote.file_import import UploadCallback


class RemoteLibrary(BaseLibrary):
    """The library of the server at `url`. It is not thread-safe."""

    def __init__(self, url: str, token: str = "") -> None:
        self.search_status_message = f"Searching on {url}"
        self.on_upload_progress: UploadCallback = lambda path, sent_fraction: None
        self._connection = Connection(url, token)
        # The callback is looked up at each call, since a caller assigns it later.
        self._backend = HttpBackend(self._connection, lambda *arguments: self.on_upload_progress(*arguments))

    def warm_up(self) -> None:
        """Do nothing, since a server's workers load the code and the index at start-up."""

    def count_outdated_songs(self) -> int:
        return self.stats().outdated_songs

    def has_write_access(self) -> bool:
        return bool(self._connection.send_request("GET", "/v1/server")["access"] == "write")
