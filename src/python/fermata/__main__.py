"""The `fermata` command, which hands its process over to the program that the wheel brings."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and a job that the program starts would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin/fermata", ["fermata", *sys.argv[1:]])


if __name__ == "__main__":
    main()
