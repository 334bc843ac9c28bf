"""Public names are imported on first use, so that `--help`, serving and the client never load torch."""

from typing import Any

import lazy_loader

from barsmith.core.dlls import explaining_dll_errors


def exports(package: str, file: str) -> tuple[Any, Any, list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the `__init__.pyi` beside its `file`."""
    attribute, names, public = lazy_loader.attach_stub(package, file)
    return explaining_dll_errors()(attribute), names, public
