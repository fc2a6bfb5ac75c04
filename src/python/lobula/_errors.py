"""The exceptions of include/lobula/error.h."""


class Error(Exception):
    """The base of Lobula's exceptions. The message names the cause and the fix."""

    __module__ = "lobula"


class ModelError(Error):
    """A model that cannot be read, or that asks for something Lobula does not do."""

    __module__ = "lobula"


class InputError(Error, ValueError):
    """A picture, a tensor or an option that cannot be used."""

    __module__ = "lobula"


class DeviceError(Error):
    """A device that is missing, lacks a library, or failed."""

    __module__ = "lobula"


class FileError(Error, OSError):
    """A file that cannot be opened, written or downloaded."""

    __module__ = "lobula"
