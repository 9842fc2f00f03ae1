"""The expected errors of humdex. Each message is written for the user."""

import errno


class HumdexError(Exception):
    """The base class of all expected errors."""


class InputError(HumdexError):
    """A file or value that cannot be used. The message names the cause."""


class SongChangedError(InputError):
    """A song's references differ from those that the caller expected."""


class TooLongError(InputError):
    """Audio that exceeds its duration limit."""


class ExtractionCrashedError(InputError):
    """The subprocess that was reading a file died, because of the file or because it was killed."""


class NoMelodyError(InputError):
    """Decodable audio in which no melody is detected."""


NO_MELODY_MESSAGE = "no melody was heard: the audio is silent, only noise, or too short"


class LibraryError(HumdexError):
    """A library that cannot be opened, read or written."""


class DiskFullError(LibraryError):
    """A write failed because the disk or the quota is full."""


class OutageError(LibraryError):
    """The database or the object store is unreachable. A retry may succeed."""


class SongNotFoundError(HumdexError):
    """No song has the given id."""


def create_storage_error(message: str, cause: OSError) -> LibraryError:
    """Return a `LibraryError` with `message`, which is a `DiskFullError` if `cause` reports no space."""
    return (DiskFullError if cause.errno in (errno.ENOSPC, errno.EDQUOT) else LibraryError)(message)


def create_song_not_found_error(song_id: str) -> SongNotFoundError:
    """Return the error for an unknown `song_id`."""
    return SongNotFoundError(
        f"No song has the id {song_id!r}. If it was not removed, `humdex list` shows its id."
    )
