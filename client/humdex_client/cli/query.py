"""Running one query for a command."""

from collections.abc import Sequence

from humdex.core.errors import InputError
from humdex.results import SearchResult
from humdex.validation.options import Audio, SearchOptions
from humdex_client.cli.libraries import AnyLibrary
from humdex_client.cli.terminal import show_spinner


def run_query(library: AnyLibrary, takes: Sequence[Audio], options: SearchOptions) -> SearchResult:
    """Search with `takes`, as a partial query if `options.is_look`. InputError gives the status "error"."""
    try:
        if options.is_look:
            return library.look(
                takes, top=options.top, hint=options.hint, overlays=options.overlays, without=options.without
            )
        with show_spinner(library.search_status_message):
            return library.search(
                takes,
                top=options.top,
                method=options.method,
                hint=options.hint,
                overlays=options.overlays,
                without=options.without,
                live=options.live,
                from_s=options.from_s,
                to_s=options.to_s,
            )
    except InputError as error:
        return SearchResult("error", error=str(error))


def validate_excluded_songs(library: AnyLibrary, options: SearchOptions) -> None:
    """Raise SongNotFoundError for a mistyped ID in `options.without`, which a search would ignore."""
    for song_id in options.without:
        library.song(song_id)
