"""Finds plugins and keeps what they register. A faulty plugin is reported, and the others still work."""

import importlib.util
import logging
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from barsmith import hooks
from barsmith.core.config import Config, suggest
from barsmith.core.errors import InputError, NotFoundError, PluginError
from barsmith.learn import builtin

KINDS = ("trainer", "encoder", "regularizer", "feature", "reward", "source", "command")
HOOKS = {f"register_{kind}s": kind for kind in KINDS}


@dataclass(frozen=True)
class Part:
    """Something that a plugin registered: a trainer, a feature, a command and so on."""

    kind: str
    name: str
    plugin: str
    target: Any
    config: type[Config] | None
    help: str

    def load(self) -> Any:
        if not isinstance(self.target, str):
            return self.target
        try:
            return pkgutil.resolve_name(self.target)
        except Exception as error:
            raise PluginError(
                f"The {self.kind} '{self.name}' of plugin '{self.plugin}' cannot be loaded: {error!r}."
            ) from error

    def configure(self, values: Mapping[str, Any], prefix: str = "") -> Config:
        return (self.config or Config).parse(values, prefix)


@dataclass
class Plugin:
    name: str
    version: str
    requires: tuple[str, ...] = ()
    problems: list[str] = field(default_factory=list)


class Catalog:
    """Every loaded plugin and its parts. The first plugin to register a name keeps it."""

    def __init__(self) -> None:
        self.plugins: dict[str, Plugin] = {}
        self.files: list[Path] = []
        self._parts: dict[str, dict[str, Part]] = {kind: {} for kind in KINDS}
        self._manager = pluggy.PluginManager("barsmith")
        self._manager.add_hookspecs(hooks)

    def parts(self, kind: str) -> dict[str, Part]:
        return {name: part for name, part in self._parts[kind].items() if not self._missing(part.plugin)}

    def get(self, kind: str, name: str) -> Part:
        if name in (parts := self.parts(kind)):
            return parts[name]
        ending = suggest(name, parts)
        if not ending.endswith("?"):
            ending += " A one-file plugin needs --plugin FILE.py."
        raise NotFoundError(f"Unknown {kind} '{name}'{ending}")

    def problems(self, only: str | None = None) -> list[str]:
        return [
            f"Plugin '{name}' {problem}."
            for name, plugin in self.plugins.items()
            if only in (None, name)
            for problem in [*plugin.problems, *self._missing(name)]
        ]

    def add(self, name: str, version: str, load: Callable[[], ModuleType]) -> None:
        if name in self.plugins:
            self.plugins[name].problems.append(f"is there twice, and the second ({version}) is ignored")
            return
        plugin = self.plugins[name] = Plugin(name, version)
        try:
            module = load()
            self._manager.register(module, name)
            plugin.requires = tuple(getattr(module, "requires", ()))
        except (Exception, SystemExit) as error:
            plugin.problems.append(f"failed to load: {error!r}")
            return
        marked = {hook for hook in dir(module) if self._manager.parse_hookimpl_opts(module, hook) is not None}
        for hook in sorted(HOOKS.keys() & set(dir(module)) - marked):
            plugin.problems.append(f"defines {hook} without @barsmith.hookimpl")
        for caller in self._manager.get_hookcallers(module) or ():
            if caller.name not in HOOKS:
                ending = suggest(caller.name, HOOKS).rstrip(".?")
                plugin.problems.append(f"implements the unknown hook '{caller.name}'{ending}")
                continue
            others = self._manager.get_plugins() - {module}
            try:
                register = partial(self._register, plugin, HOOKS[caller.name])
                self._manager.subset_hook_caller(caller.name, others)(register=register)
            except Exception as error:
                plugin.problems.append(f"failed in {caller.name}: {error!r}")

    def add_file(self, file: str | PathLike[str]) -> None:
        """Load a single-file plugin. The user asked for this file, so a fault in it is an error."""
        path = Path(file).resolve()
        if path in self.files:
            return
        if not path.is_file() or path.suffix != ".py":
            raise InputError(f"The plugin {file} is not a Python file that exists.")
        name = path.name if path.name not in self.plugins else str(path)
        self.add(name, str(path), partial(import_file, path))
        if problems := [*self.plugins[name].problems, *self._missing(name)]:
            self._forget(name)
            raise PluginError(f"Plugin '{name}' {problems[0]}.")
        self.files.append(path)

    def _register(
        self,
        plugin: Plugin,
        kind: str,
        name: str,
        target: Any,
        *,
        config: type[Config] | None = None,
        help: str = "",
    ) -> None:
        if taken := self._parts[kind].get(name):
            plugin.problems.append(f"cannot register the {kind} '{name}', which '{taken.plugin}' already has")
        else:
            self._parts[kind][name] = Part(kind, name, plugin.name, target, config, help)

    def _missing(self, name: str) -> list[str]:
        absent = [other for other in self.plugins[name].requires if not self._manager.has_plugin(other)]
        return [f"needs the plugin '{other}', which is not loaded" for other in absent]

    def _forget(self, name: str) -> None:
        del self.plugins[name]
        self._manager.unregister(name=name)
        for kind, parts in self._parts.items():
            self._parts[kind] = {key: part for key, part in parts.items() if part.plugin != name}


def import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"barsmith_file_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _installed() -> list[tuple[str, str, EntryPoint]]:
    """The package, version and entry point of each plugin, Barsmith's own first."""
    facts = cache(lambda package: (package.name, package.version))  # each reading parses the package's README
    found = [(*facts(point.dist), point) for point in entry_points(group="barsmith") if point.dist]
    return sorted(found, key=lambda each: (each[0] != "barsmith", each[2].name))


def _discover(outside: bool) -> Catalog:
    found = Catalog()
    found.add("barsmith", "built in", lambda: builtin)
    for package, version, point in _installed():
        if outside or package == "barsmith":
            found.add(point.name, f"{package} {version}", point.load)
    return found


@cache
def catalog() -> Catalog:
    """The SDK's own parts, then the plugins that ship with it, then everyone else's by name."""
    found = _discover(outside=True)
    for problem in found.problems():
        logging.getLogger("barsmith").warning("Warning: %s", problem)
    return found


def find_command(name: str) -> Part | None:
    """Barsmith's own commands import no third-party plugin, so none can slow or stop a server."""
    return _discover(outside=False).parts("command").get(name) or catalog().parts("command").get(name)
