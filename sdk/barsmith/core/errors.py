"""Errors that users can act on. Each message is one sentence that names the cause."""


class BarsmithError(Exception):
    """Shown to the user as it is, with no traceback."""


class InputError(BarsmithError):
    """A file, setting or request cannot be used as given."""


class NotFoundError(BarsmithError):
    """No such model, version, alias, run or part."""


class CorruptError(BarsmithError):
    """Something stored no longer matches its hash or format."""


class DeviceError(BarsmithError):
    """The device that was asked for cannot be used."""


class PluginError(BarsmithError):
    """A plugin's part breaks its contract."""


class TrainingError(BarsmithError):
    """Training or export failed; nothing was published."""
