"""Imports on first use, so that `--help`, serving and the client never pay for torch."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(
    package: str, names: dict[str, list[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, given the names that each submodule holds."""
    homes = {name: module for module, held in names.items() for name in held}

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return attribute, lambda: sorted(homes), sorted(homes)
