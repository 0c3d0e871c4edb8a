"""Errors that a user can correct. Each message is one line: the cause, then the remedy."""


class SarshipError(Exception):
    """Base class of sarship's errors."""


class MissingInputError(SarshipError, FileNotFoundError):
    """An input file or directory does not exist."""


class BadInputError(SarshipError, ValueError):
    """A file or array is corrupt, or has an unsupported format."""


class OptionError(SarshipError, ValueError):
    """An option has an invalid value."""


class OutputExistsError(SarshipError, FileExistsError):
    """An output file exists, and overwriting was not requested."""


class MissingExtraError(SarshipError, ImportError):
    """The task needs optional dependencies that are not installed."""


class WriteError(SarshipError, OSError):
    """An output file could not be written."""
