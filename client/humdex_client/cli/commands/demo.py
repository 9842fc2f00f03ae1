"""`humdex demo`."""

import shlex
import shutil
import sys
from itertools import zip_longest
from pathlib import Path

import click

from humdex.validation.options import SearchOptions
from humdex_client.cli.commands.add import add_with_progress, print_add_report
from humdex_client.cli.libraries import open_library
from humdex_client.cli.options import directory_option
from humdex_client.cli.query import run_query
from humdex_client.cli.search_results import print_search_result
from humdex_client.cli.table import print_table
from humdex_client.cli.terminal import print_stderr, print_stdout
from humdex_client.messages import JIT_COMPILATION_NOTICE

HUM_TITLE = "Ode to Joy"
HUM_TRANSPOSE_SEMITONES = -22.4  # A low voice, out of tune.
HUM_TEMPO_RATIO = 1.1


@click.command("demo")
@directory_option(help="Where to store the demo's tunes. Default: a directory apart from your own library.")
def run_demo(directory: Path | None) -> None:
    """Build a small library and find a hummed tune in it.

    \b
    Example:
      humdex demo
    """
    from platformdirs import user_data_path

    from humdex.demo import TUNES_PATH
    from humdex.demo.hum import synthesize_demo_hum

    directory = directory or user_data_path("humdex-demo", appauthor=False)
    print_stderr(f"Building a library of public-domain tunes in {directory} ({JIT_COMPILATION_NOTICE}).")
    with open_library(directory) as library:
        results = add_with_progress(library, [TUNES_PATH])
        print_add_report(results)
        if any(result.status == "failed" for result in results):
            sys.exit(1)
        print_stdout()
        print_stdout(f'Searching with a synthesised hum of "{HUM_TITLE}", sung low, fast and a little off.')
        print_stdout()
        _, hum = synthesize_demo_hum(
            HUM_TITLE, transpose=HUM_TRANSPOSE_SEMITONES, tempo_ratio=HUM_TEMPO_RATIO
        )
        print_search_result("the synthesised hum", run_query(library, [hum], SearchOptions(top=3)))
    print_stdout()
    print_stdout("Your turn. Pick one of these tunes:", bold=True)
    titles = sorted(result.title for result in results)
    row_count = (len(titles) + 1) // 2
    print_table(("", ""), zip_longest(titles[:row_count], titles[row_count:], fillvalue=""))
    print_stdout()
    print_stdout("Then run this, and hum it into the microphone:", bold=True)
    print_stdout(
        f"  {shlex.join([*_get_launch_command(), 'listen', '--library', str(directory.absolute())])}"
    )


def _get_launch_command() -> list[str]:
    """Return the argument list that starts this program, which may not be on the PATH."""
    program = Path(sys.argv[0])
    if program.name != "humdex":
        return [sys.executable, "-m", "humdex_client"]
    program_on_path = shutil.which("humdex")
    return ["humdex" if program_on_path and program.samefile(program_on_path) else sys.argv[0]]
