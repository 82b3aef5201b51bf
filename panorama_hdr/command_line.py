"""The tyro layer that both command-line tools share. It imports nothing heavy, so that --help is instant."""

import sys
from collections.abc import Mapping
from typing import Any, NoReturn

import tyro

from panorama_hdr.errors import InputError

_INTERRUPTED = 130  # the shell's status for SIGINT


def run_commands(commands: Mapping[str, Any], prog: str, description: str) -> None:
    """Run the sub-command that `sys.argv` names; a user's mistake ends in one line on standard error."""
    try:
        tyro.extras.subcommand_cli_from_dict(
            dict(commands), prog=prog, description=description, config=(tyro.conf.FlagCreatePairsOff,)
        )
    except InputError as error:
        _fail(prog, str(error))
    except OSError as error:
        _fail(prog, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail(prog, "out of memory")
    except KeyboardInterrupt:
        print(f"{prog}: interrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def format_lux(lux: float | None) -> str:
    if lux is None:
        return "unknown"
    return f"{lux:.0f}" if lux >= 100 else f"{lux:.3g}"


def _fail(prog: str, message: str) -> NoReturn:
    print(f"{prog}: error: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(1)
