"""Runs `she`, and causes a fault just before its Nth change to the workspace: `saboteur.py FAULT N ARGUMENT...`.

Without a fault, it prints how many changes there were.
"""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from flows.cli.main import main


def kill_all(root, with_server=True):
    """Each is stopped first, so that none sees another die."""
    found = []
    with suppress(psutil.NoSuchProcess):
        found = [each for each in root.children(recursive=True) if with_server or not is_server(each)]
    for action in (psutil.Process.suspend, psutil.Process.kill):
        for process in found:
            with suppress(psutil.NoSuchProcess):
                action(process)
    with suppress(psutil.NoSuchProcess):
        root.kill()


def is_server(process):
    with suppress(psutil.NoSuchProcess):
        return "flows.server" in process.cmdline()


def lose_server():
    for process in filter(is_server, psutil.Process().children()):
        process.kill()


def fill_disk():
    with open("disk/filler", "wb") as filler, suppress(OSError):
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage("disk").free)


FAULTS = {
    "kill": lambda: kill_all(psutil.Process()),
    "kill-but-server": lambda: kill_all(psutil.Process(), with_server=False),
    "lose-server": lose_server,
    "fill-disk": fill_disk,
}

if __name__ == "__main__":
    fault, moment, workspace, changes = sys.argv[1], int(sys.argv[2]), str(Path("disk/workspace").resolve()), 0

    def count(event, arguments):
        global changes
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.remove", "shutil.rmtree")) and str(arguments[0]).startswith(workspace):
            changes += 1
            if changes == moment:
                FAULTS[fault]()

    sys.addaudithook(count)
    del sys.argv[1:3]
    status = main()
    print(changes)
    sys.exit(status)
