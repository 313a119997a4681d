"""The failures that a user is meant to read, and the exit status of each."""


class ResladderError(Exception):
    """A failure whose message is the whole story, so no traceback is shown."""

    exit_status = 1


class BadInput(ResladderError, ValueError):
    """Something that the user must change. No engine retries it."""

    exit_status = 2


class StoreError(ResladderError):
    """The store could not be read or written. Trying again may work."""


class ClusterError(ResladderError):
    """The cluster or the engine did not answer. Trying again may work."""


class RunFailed(ResladderError):
    """Ends a driver's pod. The status tells Kubernetes not to start another."""

    exit_status = 3


class DamagedArtifact(ResladderError):
    """A stored file is missing, or no longer matches its digest."""


class Interrupted(ResladderError):
    """A signal stopped the work. Starting it again resumes it."""
