"""Validation of a command's output paths, which runs before any work is done."""

from collections.abc import Iterable
from pathlib import Path

import click

OUTPUT_FILE = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)


def validate_output_paths(paths_by_option: dict[str, Path | None], input_paths: Iterable[Path]) -> None:
    """Raise BadParameter for an output path that is invalid or would overwrite an input or another output."""
    roles_by_file = {_get_file_identity(path): "an input" for path in input_paths}
    for option, path in paths_by_option.items():
        if path is None:
            continue
        if role := roles_by_file.get(_get_file_identity(path)):
            raise click.BadParameter(f"{str(path)!r} is also {role}; choose another name.", param_hint=option)
        if not path.parent.is_dir():
            raise click.BadParameter(f"there is no directory {str(path.parent)!r}.", param_hint=option)
        if option == "--plot" and path.suffix.lower() != ".png":
            raise click.BadParameter(
                f"the plot is a PNG, so {path.name!r} must end in .png.", param_hint=option
            )
        roles_by_file[_get_file_identity(path)] = f"the output of {option}"


def _get_file_identity(path: Path) -> tuple[int, int] | Path:
    """Return (device, inode), which all links to a file share, or the resolved `path` of a new file."""
    try:
        stat_result = path.stat()
    except OSError:
        return path.parent.resolve() / path.name
    return stat_result.st_dev, stat_result.st_ino
