class SheError(Exception):
    """A failure that the user can mend. Its message is one line that names the cause and the fix."""


class TransientError(SheError):
    """A failure that may pass by itself, such as a download, and so is worth a retry."""
