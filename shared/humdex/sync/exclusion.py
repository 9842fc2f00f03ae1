"""The files that a sync excludes: by `--exclude` patterns, and by `.nomedia` and `.ndignore` files."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from humdex.audio.source import open_file
from humdex.core.errors import InputError
from humdex.sync.gitignore import IgnoreRule, parse_rule

_MAX_IGNORE_FILE_BYTES = 2**18


class ExclusionFilter:
    """A `NameFilter` for a walk of `root`, with the `--exclude` patterns `globs`.

    Android's `.nomedia` excludes its directory. So does Navidrome's `.ndignore` if it has only comments and
    blank lines. Its other lines have the syntax of `.gitignore`.
    """

    def __init__(self, root: Path, globs: Sequence[str]) -> None:
        self._root = root
        self._globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
        self._rules_by_directory: dict[Path, list[IgnoreRule]] = {}

    def __call__(self, directory: Path, names: list[str]) -> Collection[str]:
        """Return the excluded `names` of `directory`. Raise InputError if its `.ndignore` is unusable."""
        if ".nomedia" in names:
            return set(names)
        if ".ndignore" in names:
            if not (patterns := _read_patterns(directory / ".ndignore")):
                return set(names)
            self._rules_by_directory[directory] = list(filter(None, map(parse_rule, patterns)))
        ancestors = (directory, *directory.parents) if self._rules_by_directory else ()
        rule_directories = [path for path in ancestors if path in self._rules_by_directory]
        if not (rule_directories or self._globs):
            return ()
        return {
            name
            for name in names
            if self._is_excluded_by_glob(directory / name)
            or self._is_excluded_by_rule(directory / name, rule_directories)
        }

    def _is_excluded_by_glob(self, path: Path) -> bool:
        """Match each glob to the name and relative form of `path`. An absolute glob matches all of it."""
        relative_path = path.relative_to(self._root).as_posix()
        for glob in self._globs:
            candidates = [path.name, relative_path, f"/{relative_path}"]
            if glob.startswith(str(self._root)):
                candidates.append(str(path))
            if any(fnmatchcase(candidate, glob) or candidate == glob for candidate in candidates):
                return True
        return False

    def _is_excluded_by_rule(self, path: Path, rule_directories: Sequence[Path]) -> bool:
        """Apply the last rule that matches `path`, in the first of `rule_directories` that has one."""
        for directory in rule_directories:
            parts = path.parts[len(directory.parts) :]
            for rule in reversed(self._rules_by_directory[directory]):
                if rule.matches(parts) and (not rule.is_directory_only or path.is_dir()):
                    return not rule.is_negated
        return False


def _read_patterns(path: Path) -> list[str]:
    """Return the stripped lines of the ignore file at `path`, except comments and blank lines."""
    from humdex.text.encoding import decode_text

    try:
        if not path.stat().st_size:
            return []
        with open_file(path) as file:
            content = file.read(_MAX_IGNORE_FILE_BYTES + 1)
    except (InputError, OSError) as error:
        raise InputError(f"The directory's {path.name} cannot be read.") from error
    if len(content) > _MAX_IGNORE_FILE_BYTES:
        raise InputError(
            f"The directory's {path.name} is over the limit of {_MAX_IGNORE_FILE_BYTES // 2**10} KiB."
        )
    lines = map(str.strip, decode_text(content).splitlines())
    return [line for line in lines if line and not line.startswith("#")]
