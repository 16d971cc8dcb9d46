"""Everything that bcdpy raises or warns of."""


class BcdError(Exception):
    """The base of all our errors. The message is written for the user."""


class ArgumentError(BcdError, ValueError):
    """An argument has the wrong shape, type or value. Nothing was changed."""


class ClosedError(BcdError, ValueError):
    """An accumulator was used after it was closed."""


class DeviceError(BcdError):
    """The device that was asked for cannot be used."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device has too little free memory for the job."""


class FileError(BcdError):
    """A file cannot be read or written, or does not hold what is needed."""


class Cancelled(BcdError):
    """The progress callback asked to stop."""


class BcdWarning(UserWarning):
    """The input was damaged or doubtful, and was used all the same."""
