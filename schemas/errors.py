FULL_DISK_FIX = "Free some space and run the command again: finished work is kept."


class SheError(Exception):
    """A failure that the user can mend. Its message is one line that names the cause and the fix."""


class TransientError(SheError):
    """A failure that may pass by itself, such as a download, and so is worth a retry."""


class ServerFailed(SheError):
    """Prefect's server did not start, was lost, or cannot record a run."""
