"""The exceptions that lanefold raises on purpose."""


class Error(Exception):
    """Bad input, or a compiled kernel that failed its check."""


class UnsupportedError(Error):
    """Valid input that lanefold cannot compile."""
