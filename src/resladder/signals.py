"""SIGTERM and Ctrl-C: both end the work in an orderly way."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ENDING = (signal.SIGINT, signal.SIGTERM)


def treat_sigterm_as_interrupt() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Within the block a signal is only noted. Gives a function that says whether one came."""
    noted: list[int] = []
    handled = _ENDING if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _: noted.append(got)) for number in handled}
    try:
        yield lambda: bool(noted)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
