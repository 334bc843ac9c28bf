"""torch, onnxruntime and numba need Microsoft's C++ runtime, which a fresh Windows installation lacks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from barsmith.core.errors import BarsmithError

# Python's message for an extension module, and torch's for a library that it loads itself
LOAD_FAILURE = re.compile(r'DLL load failed( while importing \w+)?|Error loading "[^"]*\.dll"')


class DllError(BarsmithError, ImportError):
    """Windows cannot load a library."""


@contextmanager
def explaining_dll_errors() -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, BarsmithError) as error:
        cause = error.__cause__ if isinstance(error, BarsmithError) else error  # a plugin's error wraps it
        if not (failure := LOAD_FAILURE.search(str(cause))):
            raise
        raise DllError(
            f"{failure[0]}. Most likely the Microsoft Visual C++ Redistributable is missing or old: "
            "install it from https://aka.ms/vs/17/release/vc_redist.x64.exe and try again."
        ) from error
