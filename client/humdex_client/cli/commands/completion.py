"""`humdex completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

COMPLETION_CLASSES = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(COMPLETION_CLASSES)))
@click.pass_context
def print_completion_script(context: click.Context, shell: str) -> None:
    """Print the script that enables Tab completion in your shell.

    It completes commands, options, files and song IDs. `humdex` must be on the PATH.

    \b
    Examples:
      humdex completion bash >> ~/.bashrc
      humdex completion zsh >> ~/.zshrc
      humdex completion fish > ~/.config/fish/completions/humdex.fish
    """
    click.echo(
        COMPLETION_CLASSES[shell](context.find_root().command, {}, "humdex", "_HUMDEX_COMPLETE").source()
    )
