"""A client sends the version of a file that it probed, whole."""

import pytest
from support.recordings import encode_recording

from humdex_client.remote import file_import
from humdex_client.remote.library import RemoteLibrary


@pytest.fixture
def remote_library(stack):
    with RemoteLibrary(stack.url, token=stack.token) as library:
        yield library


def test_a_file_overwritten_during_its_upload_is_sent_again_whole(
    remote_library, music_directory, monkeypatch
):
    """The first block of the upload is of the old version, and the rest of the new one."""
    path = music_directory.write_recording(811, "song.mp3", title="Old take")
    pending_versions = [music_directory.write_recording(812, "new.mp3", title="New take").read_bytes()]

    class InterruptedUpload(file_import.MultipartUpload):
        def __iter__(self):
            for index, block in enumerate(super().__iter__()):
                yield block
                if index == 1 and pending_versions:
                    path.write_bytes(pending_versions.pop())

    monkeypatch.setattr("humdex_client.remote.upload._BLOCK_BYTES", len(encode_recording(811, "mp3")) // 2)
    monkeypatch.setattr(file_import, "MultipartUpload", InterruptedUpload)
    (result,) = remote_library.add(path)
    remote_library.remove(result.id)
    assert (result.status, result.title) == ("added", "New take")
