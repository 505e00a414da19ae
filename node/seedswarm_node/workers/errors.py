"""The ways in which a worker is lost, or never starts."""


class SpawnError(OSError):
    """The system would not start a worker."""


class CrashError(Exception):
    """The worker's process has ended or broken the protocol, which may be the objective's doing."""


class GoneError(CrashError):
    """The worker was taken away, which says nothing about its work."""
