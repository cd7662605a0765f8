"""The error for text that the tables cannot encode."""

from warpsmith.diagnostics import InputError


class EncodingError(InputError):
    """`column` counts from 0 in the text that was given. `hints` are the nearest valid forms, or what to do."""

    def __init__(self, message: str, column: int = 0, hints: tuple[str, ...] = ()) -> None:
        super().__init__(message, column, hints)
        self.message = message
        self.column = column
        self.hints = hints

    def __str__(self) -> str:
        return "\n  ".join([self.message, *self.hints])
