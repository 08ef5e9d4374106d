"""Run the command given as arguments, pass it our input, and end it as soon as that input closes.

A busy R reads nothing, so by itself it would compute on after its parent had been killed.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE)
    assert child.stdin is not None
    threading.Thread(target=lambda: os._exit(child.wait()), daemon=True).start()
    with suppress(OSError):  # a dead R: EPIPE, or EINVAL on Windows
        for request in sys.stdin.buffer:
            child.stdin.write(request)
            child.stdin.flush()
        child.stdin.close()
    # An idle R now quits and clears its temporary folder, which ends us through the thread above.
    threading.Event().wait(0.5)

    import psutil

    for process in psutil.Process().children(recursive=True)[::-1]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    main()
