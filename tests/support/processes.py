"""Commands in processes of their own, forked from one that has already imported torch."""

import multiprocessing
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

_FORKS = multiprocessing.get_context("forkserver")
_SLOW_IMPORTS = "resladder.api", "resladder.cli", "resladder.stages.train", "tensorboardX"
_FORKS.set_forkserver_preload([*_SLOW_IMPORTS, "torch._dynamo", __name__])


@contextmanager
def forked(*arguments, log="forked.log", variables=None, pause=False):
    """Gives the process of a `resladder` command, whose standard error goes to the file `log`.

    With `pause`, the block begins once the process has stopped itself, just after writing its first
    checkpoint. So a test finds it at the same step on any machine. `resume` lets it go on.
    """
    environment = os.environ | (variables or {})
    process = _FORKS.Process(target=_main, args=([*map(str, arguments)], environment, log, pause))
    process.start()
    try:
        while pause and not _is_stopped(process):
            process.join(0.02)
            assert process.exitcode is None, Path(log).read_text()
        yield process
    finally:
        process.kill()
        process.join()


def resume(process):
    os.kill(process.pid, signal.SIGCONT)


def exit_status(process):
    process.join(600)
    return process.exitcode


def _is_stopped(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def _main(arguments, environment, log, pause):
    from resladder.cli import main
    from resladder.store.backends.folder import Folder

    def write_and_pause(storage, key, content, write=Folder.write):
        write(storage, key, content)
        if key.startswith("checkpoints/"):
            Folder.write = write
            signal.raise_signal(signal.SIGSTOP)

    if pause:
        Folder.write = write_and_pause
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.argv = ["resladder", *arguments]
    main()
