"""The routes that read and modify songs."""

import re
from dataclasses import replace

from msgspec.structs import asdict

from humdex.core.errors import InputError, create_song_not_found_error
from humdex.library.backend import SongConditions
from humdex.results import PurgeReport, SongDetails, Stats
from humdex_services.api.access import Access
from humdex_services.api.context import RequestContext
from humdex_services.api.inputs import OtherSongs, ReferencePrecondition, SongChanges, SongFilter
from humdex_services.api.operation import Operation
from humdex_services.api.responses import SongPage


def list_songs(context: RequestContext, params: SongFilter) -> SongPage:
    """List songs in title order: those whose names or lyrics hold each word of the filter.

    With `external_id`, only the song that has it. `pruned` lists the pruned songs instead, and gives none
    without the write token.
    """
    if params.pruned and not context.is_owner:
        return SongPage([], None, 0)
    filters = SongConditions(lacking=params.lacking, external_id=params.external_id, pruned=params.pruned)
    page_songs = context.library.list_songs(
        params.filter, limit=params.limit + 1, offset=params.offset, **filters
    )
    is_complete = not params.offset and len(page_songs) <= params.limit
    total = len(page_songs) if is_complete else context.library.count_songs(params.filter, **filters)
    return SongPage(page_songs[: params.limit], params.get_next_offset(len(page_songs)), total)


def show_song(context: RequestContext, song_id: str) -> SongDetails:
    """Show a song and its references. Their paths, and a pruned song, need the write token."""
    song = context.library.get_song(song_id)
    if context.is_owner:
        return song
    if song.pruned:
        raise create_song_not_found_error(song_id)
    return replace(
        song, references=tuple(replace(reference, path="", copies=()) for reference in song.references)
    )


def edit_song(context: RequestContext, song_id: str, params: SongChanges) -> SongDetails:
    """Change a song's title, artist, external id or metadata."""
    return context.library.edit_song(song_id, **asdict(params))


def remove_song(context: RequestContext, song_id: str) -> SongDetails:
    """Remove a song, and answer with what it was."""
    return context.library.remove_song(song_id)


def remove_pruned(context: RequestContext) -> PurgeReport:
    """Permanently delete the pruned songs, and the pruned references of other songs."""
    return context.library.purge_pruned()


def remove_reference(
    context: RequestContext, song_id: str, number: str, params: ReferencePrecondition
) -> SongDetails:
    """Remove a song's reference, unless it is the only one. Answer with what was removed.

    `number` is the reference's `id`, or its position from 1 together with `reference_count`.
    """
    reference = _parse_reference(number)
    if isinstance(reference, int) and params.reference_count is None:
        raise InputError(
            "A repeat of this request would remove the next reference. Put the reference's id in place of "
            "its number, or add reference_count."
        )
    return context.library.remove_reference(song_id, reference, **asdict(params))


def split_song(
    context: RequestContext, song_id: str, number: str, params: ReferencePrecondition
) -> SongDetails:
    """Make a song's reference, by its id or its number from 1, a song of its own, and answer with that."""
    return context.library.split_song(song_id, _parse_reference(number), **asdict(params))


def merge_songs(context: RequestContext, song_id: str, params: OtherSongs) -> SongDetails:
    """Give this song the references of the others, which cease to be songs."""
    return context.library.merge_songs([song_id, *params.ids])


def show_stats(context: RequestContext) -> Stats:
    """Count what the library holds. Its folder is empty without the write token."""
    stats = context.connections.read_stats()
    return stats if context.is_owner else replace(stats, folder="")


def _parse_reference(text: str) -> int | str:
    """Return a reference's id as it is, and its position as an integer."""
    if re.fullmatch(r"r[0-9]{1,19}", text):
        return text
    try:
        return int(text)
    except ValueError:
        raise InputError(
            "A reference's number must be a whole number, from 1 up, or the reference's id."
        ) from None


OPERATIONS = (
    Operation("GET", "/v1/songs", Access.SEARCH, list_songs, SongFilter),
    Operation("GET", "/v1/songs/<song_id>", Access.SEARCH, show_song),
    Operation("PATCH", "/v1/songs/<song_id>", Access.WRITE, edit_song, SongChanges, "json"),
    Operation("DELETE", "/v1/songs/<song_id>", Access.WRITE, remove_song),
    Operation(
        "DELETE",
        "/v1/songs/<song_id>/references/<number>",
        Access.WRITE,
        remove_reference,
        ReferencePrecondition,
    ),
    Operation(
        "POST",
        "/v1/songs/<song_id>/references/<number>/split",
        Access.WRITE,
        split_song,
        ReferencePrecondition,
    ),
    Operation("POST", "/v1/songs/<song_id>/merge", Access.WRITE, merge_songs, OtherSongs, "json"),
    Operation("DELETE", "/v1/pruned", Access.WRITE, remove_pruned),
    Operation("GET", "/v1/stats", Access.SEARCH, show_stats),
)
