"""The exceptions of tiepoint's own."""


class NoModelError(Exception):
    """The data support no model. This is an ordinary outcome; the message is the reason."""


class DeviceError(RuntimeError):
    """A device is absent, failed or was lost."""
