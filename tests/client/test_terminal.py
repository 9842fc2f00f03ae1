"""The command as a process, and its terminal output: tables, progress and escaping."""

import io
import json
import os
import subprocess
import sys
import threading
import unicodedata

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from humdex import Library
from humdex.results import Match, SearchResult
from humdex_client.cli import terminal
from humdex_client.cli.search_results import print_search_result
from humdex_client.cli.table import format_table
from humdex_client.cli.terminal import escape_unprintable, show_file_progress
from humdex_client.main import cli

COMMAND = [sys.executable, "-m", "humdex_client"]
NAME_WITH_ESCAPES = "\x1b]0;x\x07.wav"


@settings(derandomize=True, max_examples=100)
@given(st.text(st.characters(exclude_categories=())))
def test_escaped_text_has_no_control_codes(text):
    escaped = escape_unprintable(text)
    assert not {unicodedata.category(character) for character in escaped} & {"Cc", "Cs", "Zl", "Zp"}
    assert escaped == text or not text.isprintable()


def test_table_layout_handles_wide_characters_wrapping_and_empty_columns():
    rows = [(1, "さくら", "", "9%"), (10, "Row, Row Your Boat", "", "80%")]
    assert list(format_table(("#", "Title", "Artist", "Sure"), rows, ("#", "Sure"), 20)) == [
        " #  Title       Sure",
        " 1  さくら        9%",
        "10  Row, Row     80%",
        "    Your Boat",
    ]


@pytest.mark.parametrize(
    ("width", "headers"),
    [
        (60, "# Title Artist Sure ID"),
        (80, "# Title Artist Sure Where ID"),
        (120, "# Title Artist Sure Where Key Tempo ID"),
    ],
)
def test_results_fit_the_terminal(capsys, monkeypatch, width, headers):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    names = "Like an Angel Passing Through My Room", "The Royal Philharmonic Orchestra"
    print_search_result(
        "hum", SearchResult("unsure", (Match("b6wgxcp67e", *names, "song", 0.5, 61, 66, -22, 1),))
    )
    lines = click.unstyle(capsys.readouterr().out).splitlines()
    assert max(map(len, lines)) <= width
    assert headers.split() in [line.split() for line in lines]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_script_invokes_the_program(run_cli, shell):
    assert f"_HUMDEX_COMPLETE={shell}_complete" in run_cli("completion", shell).stdout


def get_completions(command_line):
    variables = {
        "_HUMDEX_COMPLETE": "bash_complete",
        "COMP_WORDS": command_line,
        "COMP_CWORD": str(command_line.count(" ")),
    }
    return subprocess.check_output(COMMAND, env=os.environ | variables, text=True).split()


def test_song_ids_are_completed(alpha_id):
    assert get_completions(f"humdex show {alpha_id[:6]}") == [f"plain,{alpha_id}"]


def test_completion_is_empty_without_a_library(alpha_id, tmp_path):
    assert get_completions(f"humdex show --library {tmp_path / 'none'} {alpha_id[:6]}") == []


@pytest.mark.parametrize("debug", ["", "1"])
def test_unexpected_exception_has_a_traceback_only_in_debug_mode(debug):
    code = "import humdex, humdex_client.main as m; humdex.Library.songs = lambda *_, **__: 1 / 0; m.main()"
    environment = os.environ | {"HUMDEX_DEBUG": debug}
    process = subprocess.run([sys.executable, "-c", code, "list"], env=environment, capture_output=True)
    assert process.returncode == 1
    assert b"ZeroDivisionError" in process.stderr
    assert (b"Traceback" in process.stderr) == bool(debug)


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.text("ab 桜", max_size=60), min_size=1, max_size=5), st.integers(8, 70))
def test_table_wraps_to_the_width_without_losing_text(titles, width):
    lines = list(format_table(("",), [(title,) for title in titles], (), width))
    assert all(cell_len(line) <= width for line in lines)
    assert "".join(lines).replace(" ", "") == "".join(titles).replace(" ", "")


@pytest.mark.parametrize("name", cli.commands)
def test_every_command_has_an_example(run_cli, name):
    assert f"  humdex {name}" in run_cli(name, "--help").stdout


def simulate_terminal(monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")


def test_progress_bar_shows_the_remaining_time(capsys, monkeypatch):
    simulate_terminal(monkeypatch)
    monkeypatch.setattr("rich.console.monotonic", lambda: 100.0)
    with show_file_progress("Adding") as bar:
        bar.set_file_counts(1, 3)
        bar.set_remaining_time(3725)
    assert "1/3 1:02:05 left" in click.unstyle(capsys.readouterr().err)


def test_fast_operation_has_no_spinner(capsys, monkeypatch):
    simulate_terminal(monkeypatch)
    with terminal.show_spinner("Quick"):
        pass
    assert capsys.readouterr().err == ""


def test_slow_operation_has_a_spinner(capsys, monkeypatch):
    simulate_terminal(monkeypatch)
    monkeypatch.setattr(terminal, "SPINNER_DELAY_S", 0)
    flushed = threading.Event()
    output = io.StringIO()
    monkeypatch.setattr(output, "flush", flushed.set)
    monkeypatch.setattr(terminal, "create_console", lambda: Console(file=output, force_terminal=True))
    with terminal.show_spinner("Slow"):
        assert flushed.wait(60)
    assert "Slow" in output.getvalue()


def test_markup_in_a_title_is_printed_literally(run_cli, run_json, library, hum_path):
    title = "[/bold] [red]x :smile: {0}"
    [song] = run_json("list", "Bravo")
    run_cli("edit", song["id"], "--title", title)
    assert title in run_cli("list").stdout
    assert title in run_cli("show", song["id"]).stdout
    assert run_cli("search", hum_path).stdout.count(title) == 2


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["add", NAME_WITH_ESCAPES], 1),
        (["search", NAME_WITH_ESCAPES, "hum.wav"], 1),
        (["melody", NAME_WITH_ESCAPES], 1),
        (["show", NAME_WITH_ESCAPES], 1),
        (["melody", "hum.wav", NAME_WITH_ESCAPES], 2),
    ],
)
def test_control_codes_in_a_file_name_are_escaped(
    run_cli, library, hum_path, monkeypatch, arguments, exit_code
):
    monkeypatch.chdir(hum_path.parent)
    output = run_cli(*arguments, exit_code=exit_code).output
    assert "\x1b]" not in output
    assert "]0;x" in output


def test_unencodable_title_is_escaped(run_cli, run_json, library):
    run_cli("edit", run_json("list")[0]["id"], "--title", "Für 桜")
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert b"F\xfcr \\u685c" in subprocess.check_output([*COMMAND, "list"], env=environment)
    lines = subprocess.check_output([*COMMAND, "list", "--json"], env=environment).splitlines()
    assert "Für 桜" in [json.loads(line)["title"] for line in lines]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_non_utf8_file_name_is_accepted(run_cli, run_json, library, hum_path):
    path = hum_path.rename(hum_path.with_name(os.fsdecode(b"caf\xe9.wav")))
    [record] = run_json("search", path)
    assert (record["query"], record["status"]) == (str(path), "match")
    assert "caf" in run_cli("melody", path, "--kind", "hum").stdout
    [add_record] = run_json("add", path, "--kind", "hum")
    assert "caf" in run_cli("show", add_record["id"]).stdout


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_broken_pipe_prints_no_error(library, options):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with os.fdopen(write_fd, "wb") as pipe:
        process = subprocess.run([*COMMAND, "list", *options], stdout=pipe, stderr=subprocess.PIPE)
    assert process.stderr == b""


def test_ctrl_c_exits_with_130(run_cli, library, hum_path, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Library, "search", raise_interrupt)
    assert run_cli("search", hum_path, exit_code=130).stderr.strip() == "Interrupted."
