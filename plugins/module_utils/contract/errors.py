"""Failures on a host."""


class HostError(Exception):
    """A failure that is explained by its text, and by the engine's log if there is one."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
