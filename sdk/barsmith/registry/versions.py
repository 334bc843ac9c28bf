"""Immutable numbered versions and the aliases that point at them.

    models/NAME/3/              model.onnx, manifest.json, and weights.safetensors if it was trained
    models/NAME/aliases.json    each alias's versions and their files' hashes, the current one last
    numbers/NAME/3              empty; it stays if the version is removed, so no number is used twice

A version appears by one rename, so a reader sees all of it or none, and needs no lock.
"""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from barsmith.core.config import suggest
from barsmith.core.errors import CorruptError, InputError, NotFoundError
from barsmith.core.storage import (
    checked_name,
    discard,
    home,
    read_file,
    read_versioned,
    rename,
    runs_of,
    sha256,
    write_atomically,
)
from barsmith.registry.manifest import Manifest, Provenance
from barsmith.runtime.card import Card

MODEL_FILE, WEIGHTS_FILE, MANIFEST_FILE = "model.onnx", "weights.safetensors", "manifest.json"
ALIASES_FORMAT = 2
LIVE, LATEST = "live", "latest"
SPARES = (".spare-1", ".spare-2")
NUMBER = re.compile(r"[1-9][0-9]{0,8}")


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    folder: Path

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"

    @property
    def path(self) -> Path:
        return self.folder / MODEL_FILE

    @property
    def file_hash(self) -> str:
        return self.manifest.files[MODEL_FILE]

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self._bytes(MANIFEST_FILE), f"The manifest of {self}")

    def summary(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.number, "path": str(self.path)}

    def read(self, file: str = MODEL_FILE) -> bytes:
        """A file's bytes, checked against the manifest."""
        if file not in self.manifest.files:
            raise NotFoundError(f"{self} has no {file}.")
        content = self._bytes(file)
        if sha256(content) != self.manifest.files[file]:
            raise CorruptError(f"{self} is damaged: {file} no longer matches its hash.")
        return content

    def _bytes(self, file: str) -> bytes:
        try:
            return read_file(self.folder / file)
        except FileNotFoundError:
            raise CorruptError(f"{self} is damaged: {file} is missing.") from None


class Registry:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or home()).resolve() / "models"

    def names(self) -> list[str]:
        folders = self.root.iterdir() if self.root.is_dir() else ()
        return sorted(folder.name for folder in folders if self._numbers(folder))

    def stored_name(self, name: str) -> str:
        """Letter case does not count in a name, as it does not in a folder's on Windows."""
        folders = self.root.iterdir() if self.root.is_dir() else ()
        alike = [each.name for each in folders if each.name.lower() == name.lower() and self._numbers(each)]
        return checked_name(alike[0] if alike and name not in alike else name)

    def versions(self, name: str) -> list[Version]:
        if name.lower().endswith(".onnx"):
            raise InputError(
                f"This needs a registered model, not the file {name}: see `barsmith models list`."
            )
        name = self.stored_name(name)
        folder = self.root / name
        if not (numbers := self._numbers(folder)):
            if runs_of(name):
                raise NotFoundError(
                    f"There is no model '{name}' until its training ends; --resume continues a stopped run."
                )
            ending = suggest(name, self.names()) if self.names() else ", and none has been trained yet."
            raise NotFoundError(f"There is no model '{name}'{ending}")
        return [Version(name, number, folder / str(number)) for number in numbers]

    def resolve(self, reference: str) -> Version:
        """`NAME@3`, `NAME@latest` or `NAME@ALIAS`. A bare name means the latest."""
        name, at, tag = reference.partition("@")
        versions = self.versions(name)
        if not at or tag.lower() == LATEST:
            return versions[-1]
        if not NUMBER.fullmatch(tag):
            history = self.history(name)
            if not (moves := history.get(alias := _stored_alias(tag, history))):
                raise self._no_alias(name, alias)
            return self._promoted(name, moves[-1])
        for version in versions:
            if version.number == int(tag):
                return version
        raise NotFoundError(f"'{name}' has no version {tag}; its latest is {versions[-1].number}.")

    def check_name(self, name: str) -> None:
        """Refuse a name that would be another model's folder on Windows."""
        if (other := self.stored_name(name)) != name:
            raise InputError(f"'{name}' differs from the model '{other}' only in letter case.")

    def publish(
        self,
        name: str,
        files: Mapping[str, bytes],
        card: Card,
        provenance: Provenance,
        *,
        origin: Manifest | None = None,
    ) -> Version:
        """Add the next version; no alias moves. One that came from `origin` keeps its number if it can."""
        self.check_name(name)
        with self.locked(name) as folder:
            used = self.root.with_name("numbers") / name.lower()
            taken = [0, *self._numbers(folder), *self._numbers(used)]
            with suppress(CorruptError):  # format 1 kept no numbers, but its aliases name some
                taken += [move["version"] for moves in self.history(name).values() for move in moves]
            number = max(max(taken) + 1, origin.version if origin else 0)
            hashes = {file: sha256(content) for file, content in files.items()}
            manifest = Manifest(
                name=name,
                version=number,
                created=origin.created if origin else datetime.now(UTC),
                files=hashes,
                card=card,
                provenance=provenance,
            )
            for leftover in folder.glob("*.staging*"):  # of a publisher that was killed
                discard(leftover)
            staging = folder / f".staging-{secrets.token_hex(4)}"
            try:
                for file, content in files.items():
                    write_atomically(staging / file, content)
                write_atomically(staging / MANIFEST_FILE, manifest.model_dump_json(indent=1))
                write_atomically(used / str(number), b"")
                rename(staging, folder / str(number))
            finally:
                discard(staging)
        return Version(name, number, folder / str(number))

    def aliases(self, name: str) -> dict[str, int]:
        return {alias: moves[-1]["version"] for alias, moves in self.history(name).items() if moves}

    def history(self, name: str) -> dict[str, list[dict[str, Any]]]:
        """The promotions that each alias can roll back through, oldest first."""
        try:
            content = read_file(self.root / self.stored_name(name) / "aliases.json")
        except FileNotFoundError:
            return {}
        return dict(read_versioned(content, ALIASES_FORMAT, f"The alias file of '{name}'")["aliases"])

    def stored_alias(self, name: str, alias: str) -> str:
        return _stored_alias(alias, self.history(name))

    def promote(self, version: Version, alias: str = LIVE, **record: Any) -> None:
        """Point an alias at a version. `record` is kept with the promotion."""
        if checked_name(alias, "alias").lower() == LATEST or alias.isdigit():
            raise InputError(f"'{alias}' cannot be an alias, since NAME@{alias} already has a meaning.")
        version.read()
        with self._editing(version.name) as history:
            moves = history.setdefault(_stored_alias(alias, history), [])
            target = {"version": version.number, "sha256": version.file_hash}
            if not moves or not target.items() <= moves[-1].items():
                moves.append({**target, "time": datetime.now(UTC).isoformat(), **record})

    def rollback(self, name: str, alias: str = LIVE) -> Version:
        """Undo the last promotion of an alias."""
        name = self.versions(name)[0].name
        if alias.lower() == LATEST or alias.isdigit():
            raise InputError(
                f"A rollback undoes the last promotion, and takes no version: run `barsmith models rollback "
                f"{name}`, or promote {name}@{alias}."
            )
        with self._editing(name) as history:
            if (alias := _stored_alias(alias, history)) not in history:
                raise self._no_alias(name, alias)
            if len(history[alias]) < 2:
                raise InputError(f"{name}@{alias} has no earlier version to go back to.")
            history[alias].pop()
            earlier = self._promoted(name, history[alias][-1])
            earlier.read()
        return earlier

    @contextmanager
    def locked(self, name: str) -> Iterator[Path]:
        """A model's folder, held against other writers."""
        from filelock import FileLock

        folder = self.root / checked_name(name)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            yield folder
            keep_spares(folder)

    @contextmanager
    def _editing(self, name: str) -> Iterator[dict[str, list[dict[str, Any]]]]:
        with self.locked(name) as folder:
            history = self.history(name)
            for move in (move for moves in history.values() for move in moves if "sha256" not in move):
                with suppress(NotFoundError, CorruptError):  # format 1 did not pin the file
                    move["sha256"] = self._promoted(name, move).file_hash
            yield history
            write_atomically(
                folder / "aliases.json", json.dumps({"format": ALIASES_FORMAT, "aliases": history}, indent=1)
            )

    def _promoted(self, name: str, move: Mapping[str, Any]) -> Version:
        version = self.resolve(f"{name}@{move['version']}")
        if "sha256" in move and version.file_hash != move["sha256"]:
            raise CorruptError(f"{version} is no longer the file that was promoted; promote a version again.")
        return version

    def _no_alias(self, name: str, alias: str) -> NotFoundError:
        latest = self.versions(name)[-1]
        known = [f"{name}@{tag}" for tag in (*self.aliases(name), LATEST, latest.number)]
        ending = (
            f"; `barsmith models promote {latest}` gives it one."
            if alias == LIVE
            else f"; ask for one such as {', '.join(known)}."
        )
        return NotFoundError(f"'{name}' has no version with the alias '{alias}'{ending}")

    @staticmethod
    def _numbers(folder: Path) -> list[int]:
        entries = folder.iterdir() if folder.is_dir() else ()
        return sorted(int(entry.name) for entry in entries if NUMBER.fullmatch(entry.name))


def keep_spares(folder: Path) -> None:
    """Empty files that a halt can rename, when the disk has no room even for an empty file."""
    with suppress(OSError):
        for spare in SPARES:
            (folder / spare).touch()


def _stored_alias(alias: str, history: Mapping[str, Any]) -> str:
    """Letter case does not count, except between aliases that format 1 has already kept apart."""
    alike = (known for known in (LIVE, *history) if known.lower() == alias.lower())
    return alias if alias in history else next(alike, alias)
