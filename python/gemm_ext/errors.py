"""The one exception that is the library's own; all others are NumPy's."""


class DeviceError(RuntimeError):
    """A device is absent, cannot do what was asked of it, or failed."""
