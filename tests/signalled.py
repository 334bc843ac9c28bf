"""`python signalled.py SIGNAL FILE -m barsmith ...` runs the command, which gets the signal once FILE exists.

Windows sends signals only through a console, and to every process that shares it.
"""

import signal
import sys
import time
from pathlib import Path
from threading import Thread


def send_when_asked(name, file):
    while not Path(file).exists():
        time.sleep(0.005)
    signal.raise_signal(signal.Signals[name])


if __name__ == "__main__":
    from barsmith.cli import main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    Thread(target=send_when_asked, args=sys.argv[1:3], daemon=True).start()
    main(sys.argv[5:])
