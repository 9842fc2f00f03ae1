"""The entry point: the command group, and the conversion of exceptions to messages and exit codes."""

import atexit
import gc
import io
import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from humdex.core.errors import HumdexError
from humdex_client.cli.terminal import escape_unprintable, print_stderr
from humdex_client.errors import ServerNotReachedError

INTERRUPTED_EXIT_CODE = 130  # The shell's code for SIGINT.
GC_THRESHOLD = 200_000  # Allocations between collections. High enough that a search triggers none.


class ServerNotReachedExit(click.ClickException):
    exit_code = 3


class LazyCommandMap(UserDict[str, Any]):
    """Maps command names to "module.function" paths, and imports a command when it is looked up."""

    def __getitem__(self, name: str) -> Any:
        module_name, function_name = self.data[name].split(".")
        return getattr(import_module(f"humdex_client.cli.commands.{module_name}"), function_name)


class ErrorHandlingGroup(click.Group):
    """Converts expected exceptions to a message and an exit code, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED_EXIT_CODE)
        except BrokenPipeError:
            raise  # Click exits silently when the pipe's reader has closed it.
        except click.UsageError as error:
            raise click.UsageError(escape_unprintable(error.format_message()), error.ctx) from error
        except HumdexError as error:
            exit_type = (
                ServerNotReachedExit if isinstance(error, ServerNotReachedError) else click.ClickException
            )
            raise exit_type("\n".join(map(escape_unprintable, str(error).split("\n")))) from error
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(escape_unprintable(f"{prefix}{error.strerror or error}")) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=ErrorHandlingGroup,
    commands=LazyCommandMap(
        demo="demo.run_demo",
        sync="sync.sync_directories",
        add="add.add_songs",
        listen="listen.search_microphone",
        search="search.search_files",
        similar="similar.list_similar_songs",
        keep="keep.store_hum",
        melody="melody.show_melody",
        list="songs.list_songs",
        show="songs.show_song",
        edit="songs.edit_song",
        remove="songs.remove_songs",
        split="songs.split_song",
        merge="songs.merge_songs",
        stats="maintenance.show_stats",
        check="maintenance.check_library",
        reindex="maintenance.rebuild_index",
        extract="extract.extract_melodies",
        evaluate="evaluate.evaluate_queries",
        completion="completion.print_completion_script",
    ),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="humdex")
def cli() -> None:
    """Hum five seconds of a tune and find the song in your own library.

    \b
    Examples:
      humdex demo             try it on a few well-known tunes
      humdex sync ~/Music     index your recordings, scores, MIDI files and ring tones
      humdex listen           hum into the microphone
      humdex search hum.m4a   search with a recorded hum
    """


def main() -> None:
    # numba and SQLAlchemy create many long-lived objects. GC scans of them take 25% of a search.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    # OpenBLAS threads busy-wait at start-up, and get no work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A title that the locale's encoding cannot represent must not abort the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="humdex")
    except Exception as error:
        if os.environ.get("HUMDEX_DEBUG"):
            raise
        print_stderr(f"Error: unexpected {type(error).__name__}: {error}")
        print_stderr("To see the traceback, run the command again with HUMDEX_DEBUG=1.")
        sys.exit(1)
