"""The errors that users are meant to see."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place and the remedy."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and its checkpoint is saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
