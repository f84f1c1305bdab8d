"""The errors that peerbeat reports in words, with no traceback."""


class InputError(Exception):
    """The user can fix this: the message names the cause and the fix. Commands exit with status 2."""


class InsufficientDataError(InputError):
    """The data cannot support a calculation. It stops Part I; in Part II that part says why it is absent."""


class BuildError(Exception):
    """Quarto is missing or could not render the book. Commands exit with status 1."""
