"""Starts the lobula command, which is a program inside this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(Path(__file__).absolute().with_name("lobula"))
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
