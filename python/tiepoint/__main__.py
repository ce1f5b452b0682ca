"""The `tiepoint` command."""

import os
import signal
import sys

from ._native import run_command


def main() -> None:
    """Runs the command with the process's arguments, and exits with its status."""
    # Python's own handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if "XDG_RUNTIME_DIR" not in os.environ:
        # With no desktop, the driver layer by which Mesa orders Vulkan devices complains on stderr.
        os.environ["NODEVICE_SELECT"] = "1"
    sys.exit(run_command(sys.argv))


if __name__ == "__main__":
    main()
