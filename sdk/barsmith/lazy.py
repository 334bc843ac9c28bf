"""Imports on first use, so that `--help`, serving and the client never pay for torch."""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from barsmith.dlls import explaining_dll_errors

TYPED_IMPORT = re.compile(r"^    from (\S+) import (\w+) as \2$", re.MULTILINE)


def exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the imports that it shows to type checkers."""
    source = Path(str(sys.modules[package].__file__)).read_text(encoding="utf-8")
    homes = {name: module for module, name in TYPED_IMPORT.findall(source)}

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with explaining_dll_errors():
            return getattr(import_module(homes[name]), name)

    return attribute, lambda: sorted(homes), sorted(homes)
