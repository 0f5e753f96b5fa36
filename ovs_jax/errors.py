"""The error that a user can act on."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message is one line and names the cause."""


class DamagedInputError(InputError):
    """Part of the input could not be read. The result for the readable part has been saved."""


def printable(text: str) -> str:
    """One line, with any control characters in a file's name spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
