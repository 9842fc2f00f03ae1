"""Click options and arguments that several commands share."""

import os
import shlex
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, NamedTuple, get_args
from urllib.parse import urlsplit

import click
from click.shell_completion import CompletionItem

from humdex.core.errors import HumdexError, InputError
from humdex.core.limits import MAX_RESULTS
from humdex.results import Extractor, Kind, Method
from humdex.validation.labels import Metadata, parse_metadata
from humdex.validation.options import SearchOptions, check_hint
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.output_files import OUTPUT_FILE
from humdex_client.cli.terminal import escape_unprintable

Command = Callable[..., None]


class LibraryDirectoryType(click.Path):
    def __init__(self) -> None:
        super().__init__(file_okay=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("the directory name is empty.", param, ctx)
        # Neither shells, in `--library=~/tunes`, nor environment files expand `~`.
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111


directory_option = partial(click.option, "--library", "directory", type=LibraryDirectoryType(), metavar="DIR")


def add_library_options(command: Command) -> Command:
    """Add `--library` and `--server` to `command`, which receives the resolved value as `location`."""

    @directory_option(help="The library's directory. Default: HUMDEX_LIBRARY, or one in your data directory.")
    @click.option(
        "--server",
        metavar="URL",
        help="Use a server's library, with the token in HUMDEX_TOKEN. Default: HUMDEX_SERVER.",
    )
    @wraps(command)
    def invoke_with_location(*, directory: Path | None, server: str | None, **parameters: object) -> None:
        command(location=_resolve_location(directory, server), **parameters)

    return invoke_with_location


def _resolve_location(directory: Path | None, server: str | None) -> LibraryLocation:
    """Apply the precedence: `--server` or `--library`, HUMDEX_SERVER, HUMDEX_LIBRARY, the default."""
    if server is not None:
        if directory:
            raise click.UsageError("Give --library or --server, not both.")
        return _parse_server_url(server, "--server")
    if directory:
        return directory
    if server := os.environ.get("HUMDEX_SERVER"):
        return _parse_server_url(server, "HUMDEX_SERVER")
    if directory_name := os.environ.get("HUMDEX_LIBRARY"):
        directory = LibraryDirectoryType().convert(directory_name, None, None)
    return directory


def format_remove_command(song_id: str, reference_number: int) -> str:
    """Return the command line that removes a reference, with the current `--library` or `--server`."""
    parameters = click.get_current_context().params
    options = {"--library": parameters.get("directory"), "--server": parameters.get("server")}
    suffix = "".join(f" {name} {shlex.quote(str(value))}" for name, value in options.items() if value)
    return f"humdex remove {song_id} --reference {reference_number}{suffix}"


def _parse_server_url(text: str, source_name: str) -> str:
    """Return `text` as an HTTP(S) URL. `source_name` is the option or variable that an error names."""
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or any(character in url for character in "@?# "):
        raise click.UsageError(f"{source_name} must be a URL such as http://127.0.0.1:8000.")
    return url


def _validate_hint(_context: click.Context, _option: click.Parameter, hint: str) -> str:
    try:
        check_hint(hint)
    except InputError as error:
        raise click.BadParameter(str(error)) from error
    return hint


def _parse_metadata_option(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> Metadata | None:
    try:
        return None if text is None else parse_metadata(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def _complete_song_id(
    context: click.Context, _argument: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Return the local song IDs that start with `prefix`. Shell completion must not wait for a server."""
    try:
        location = _resolve_location(context.params.get("directory"), context.params.get("server"))
        if isinstance(location, str):
            return []
        with open_library(location) as library:
            songs = library.songs()
    except HumdexError, OSError, click.UsageError:
        return []
    return [
        CompletionItem(song.id, help=escape_unprintable(song.title))
        for song in songs
        if song.id.startswith(prefix)
    ]


song_id_argument = partial(click.argument, "song_id", metavar="ID", shell_complete=_complete_song_id)
song_ids_argument = partial(click.argument, "song_ids", nargs=-1, shell_complete=_complete_song_id)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
metadata_option = partial(click.option, "--metadata", metavar="JSON", callback=_parse_metadata_option)
plot_option = partial(click.option, "--plot", "plot_path", type=OUTPUT_FILE, metavar="OUT.png")
top_option = partial(
    click.option, "--top", type=click.IntRange(1, MAX_RESULTS), default=10, show_default=True, metavar="N"
)
method_option = click.option(
    "--method",
    type=click.Choice(get_args(Method)),
    default="best",
    show_default=True,
    help="How to rank the songs that the index finds.",
)
kind_option = click.option(
    "--kind",
    type=click.Choice(get_args(Kind)),
    help="What the file holds. Default: detected from its content.",
)
extractor_option = click.option(
    "--extractor",
    type=click.Choice(get_args(Extractor)),
    default="best",
    show_default=True,
    help="How to find the melody in a recording.",
)


class SearchOutput(NamedTuple):
    """The values of `--plot`, `--play` and `--json`."""

    plot_path: Path | None
    play: bool
    as_json: bool


def add_search_options(command: Command) -> Command:
    """Add the options of `search` and `listen` to `command`, which receives `options` and `output`."""

    @click.option(
        "--hint",
        default="",
        metavar="WORDS",
        callback=_validate_hint,
        help="Words that you remember of the title, artist, album or lyrics.",
    )
    @top_option(help="How many songs to list.")
    @click.option("--live", is_flag=True, help="Search as the audio arrives, and stop at a match.")
    @click.option("--without", metavar="ID", multiple=True, help="Exclude this song. May be repeated.")
    @method_option
    @plot_option(help="Draw the hum over the song's melody.")
    @click.option("--play", is_flag=True, help="Play the first song from the matched position.")
    @json_option
    @add_library_options
    @wraps(command)
    def invoke_with_options(
        *, hint: str, top: int, live: bool, without: tuple[str, ...], method: Method, **parameters: Any
    ) -> None:
        if (hint.strip() or live) and method != "best":
            raise click.UsageError(
                f"{'--live' if live else '--hint'} works only with --method best, not {method}."
            )
        output = SearchOutput(*map(parameters.pop, SearchOutput._fields))
        options = SearchOptions(top, method, hint, bool(output.plot_path or output.play), without, live)
        command(options=options, output=output, **parameters)

    return invoke_with_options
