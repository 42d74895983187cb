"""The ``bayesclf`` command. Results go to standard output, and all else to standard error."""

import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from bayesclf._cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):  # labels may be in any script, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_once, set())
            status = args.run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `bayesclf predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("bayesclf: interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, MemoryError) as error:
        known = isinstance(error, OSError) and error.filename
        reason = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and known else error
        )
        print(f"bayesclf: error: {reason}", file=sys.stderr)
        return 2


def _show_once(shown: set[str], message: Any, *args: Any, **kwargs: Any) -> None:
    if str(message) not in shown:
        shown.add(str(message))
        print(f"warning: {message}", file=sys.stderr)
