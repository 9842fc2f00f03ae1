"""The root directories of a sync, and the JSON file that stores them."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

from humdex.core.errors import InputError, LibraryError, create_storage_error
from humdex.core.paths import write_atomically

Paths = str | Path | Iterable[str | Path]


@dataclass
class SyncRoot:
    """A sync root. `path` has no symbolic links, and `link` is the path that the user gave, if it differs.

    `exclude` has glob patterns. `refused` has the stat signature, by path, of each file in which no melody
    was found, so that it is not read again. The field names are those of the JSON file.
    """

    path: str
    exclude: list[str] = field(default_factory=list)
    refused: dict[str, list[int]] = field(default_factory=dict)
    link: str = ""

    def resolve_target(self) -> str:
        """Return the directory to which the user's path resolves now, or `path` if there is none."""
        user_path = self.link or self.path
        return os.path.realpath(user_path) if os.path.isdir(user_path) else self.path  # noqa: PTH112


RootsByPath = dict[str, SyncRoot]


def make_absolute_paths(directories: Paths) -> list[Path]:
    """Return the distinct absolute paths of `directories`, with `~` expanded and links unresolved."""
    paths = [directories] if isinstance(directories, str | os.PathLike) else directories
    return list(dict.fromkeys(Path(os.path.expanduser(path)).absolute() for path in paths))  # noqa: PTH111


class SyncRootStore:
    """The sync roots in the JSON file `file`. Each update is a read-modify-write under a file lock."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def list_active_roots(self) -> list[SyncRoot]:
        """Return the roots to which the user's paths resolve now."""
        return _filter_active_roots(self._load_roots())

    def list_all_roots(self) -> list[SyncRoot]:
        """Return the active roots and the former targets of their links, from which files may have moved."""
        return list(self._load_roots().values())

    def register_roots(
        self, paths: Sequence[Path], exclude: Sequence[str] | None, *, save: bool, must_exist: bool = True
    ) -> list[SyncRoot]:
        """Register `paths` and return their roots, or all active roots if `paths` is empty.

        `exclude` replaces those roots' patterns unless it is None. Nothing is written unless `save` is set.
        """

        def register_paths(roots: RootsByPath) -> list[SyncRoot]:
            named_roots = {(root := _register_root(roots, path, must_exist)).path: root for path in paths}
            selected_roots = list(named_roots.values()) or _filter_active_roots(roots)
            if exclude is not None:
                for root in selected_roots:
                    root.exclude = list(filter(None, exclude))
            return selected_roots

        return self._update_roots(register_paths) if save else register_paths(self._load_roots())

    def find_roots(self, paths: Sequence[Path]) -> list[SyncRoot]:
        """Return the active roots among `paths`, or all if `paths` is empty. Registers nothing."""
        real_paths = set(map(os.path.realpath, paths))
        roots = self._update_roots(_filter_active_roots)
        return [root for root in roots if not paths or root.path in real_paths or Path(root.link) in paths]

    def save_rejected_files(self, signatures_by_root: Mapping[str, dict[str, list[int]]]) -> None:
        """Set the `refused` field of each root path in `signatures_by_root` that is still registered."""

        def set_rejected_files(roots: RootsByPath) -> None:
            for path in signatures_by_root.keys() & roots.keys():
                roots[path].refused = signatures_by_root[path]

        self._update_roots(set_rejected_files)

    def unregister_roots(self, directories: Paths) -> None:
        """Unregister `directories`, each with the former targets of its link."""

        def delete_roots(roots: RootsByPath) -> None:
            user_paths = set()
            for path in make_absolute_paths(directories):
                equivalent_paths = {str(path), os.path.realpath(path)}
                matches = [root for root in roots.values() if equivalent_paths & {root.path, root.link}]
                if not matches:
                    raise InputError(f"{path} is not a registered sync directory.")
                for root in matches:
                    user_paths |= (
                        {root.path, root.link} if root.resolve_target() == root.path else {root.path}
                    )
            for root in list(roots.values()):
                if root.path in user_paths or (root.link and root.link in user_paths):
                    del roots[root.path]

        self._update_roots(delete_roots)

    def _load_roots(self) -> RootsByPath:
        """Return the stored roots, and a new one for each link that has a new target."""
        roots = self._read_stored_roots()
        for root in list(roots.values()):
            if (target := root.resolve_target()) not in roots:
                roots[target] = replace(root, path=target, refused={}, link=root.link or root.path)
        return roots

    def _read_stored_roots(self) -> RootsByPath:
        names = [root_field.name for root_field in fields(SyncRoot)]
        try:
            return {
                entry["path"]: SyncRoot(**{name: entry[name] for name in names if name in entry})
                for entry in json.loads(self._file.read_bytes())
            }
        except FileNotFoundError, NotADirectoryError:
            return {}
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise LibraryError(
                f"Cannot read {self._file}. Delete it, and sync each directory again."
            ) from error

    def _update_roots[Result](self, modify: Callable[[RootsByPath], Result]) -> Result:
        """Apply `modify` to the current roots. If that changes them, repeat it under the lock and write."""
        result = modify(roots := self._load_roots())
        if roots == self._read_stored_roots():
            return result
        from filelock import FileLock

        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._file.with_name(f".{self._file.name}.lock")):
                result = modify(roots := self._load_roots())
                write_atomically(self._file, json.dumps(list(map(asdict, roots.values())), indent=1).encode())
        except OSError as error:
            raise create_storage_error(
                f"Cannot write the sync directories to {self._file}: {error.strerror}.", error
            ) from error
        return result


def _filter_active_roots(roots: RootsByPath) -> list[SyncRoot]:
    return [root for root in roots.values() if root.resolve_target() == root.path]


def _register_root(roots: RootsByPath, path: Path, must_exist: bool) -> SyncRoot:
    real_path = os.path.realpath(path)
    if must_exist and real_path not in roots and not os.path.isdir(real_path):  # noqa: PTH112
        raise InputError(f"{path} is not a directory. To add a single file, use `humdex add`.")
    root = roots.setdefault(real_path, SyncRoot(real_path))
    if str(path) != real_path:
        root.link = str(path)
    elif root.resolve_target() != real_path:
        root.link = ""
    return root
