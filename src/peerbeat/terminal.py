"""All output to the terminal. It may quote a data file, so control characters are made visible."""

import re
import sys
from collections.abc import Callable

from peerbeat.errors import BuildError, InputError

# C0 except tab and newline, C1, and the characters that reorder bidirectional text.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def print_text(text: str, *, to_stderr: bool = False) -> None:
    """Control characters are written as JSON escapes, so JSON output keeps its meaning."""
    escaped = _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    print(escaped, file=sys.stderr if to_stderr else sys.stdout)


def print_stage(description: str) -> None:
    if sys.stderr.isatty():
        print_text(f"{description} ...", to_stderr=True)


def run_command(command: Callable[[], str | None]) -> int:
    """Print what `command` returns, or else its error with no traceback. Return the exit status."""
    try:
        if output := command():
            print_text(output.rstrip())
        return 0
    except (InputError, OSError, BuildError) as error:
        message, status = str(error), 1 if isinstance(error, BuildError) else 2
    except MemoryError:
        message, status = "out of memory. Use fewer rows, or a machine with more.", 2
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    print_text(f"peerbeat: {message}", to_stderr=True)
    return status
