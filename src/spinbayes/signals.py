"""Stopping promptly on a signal, with the work so far saved.

Every file is written atomically, so a process may die at any moment. A signal is held back only by a loop that has
something to save, and only briefly. A handler that a launcher installed, such as submitit's, still gets its signal.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

GRACE_SECONDS = 3.0  # that a step has to reach a point where it can be saved

# Slurm's users warn of a time limit with SIGUSR1, and submitit with SIGUSR2.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Stopped(SystemExit):
    """Raised by a signal. It is no `Exception`, so that nothing on the way out takes it for a fault."""

    def __init__(self, number: int) -> None:
        super().__init__("Stopped.")
        self.number = number


def _stop(number: int, _: Any) -> None:
    raise Stopped(number)


@contextmanager
def _handled_by(handlers: Mapping[int, Any]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _handlers() -> dict[int, Any]:
    """The present ones. Only the main thread can change them."""
    is_main = threading.current_thread() is threading.main_thread()
    return {number: signal.getsignal(number) for number in STOP_SIGNALS if is_main}


def _unclaimed() -> list[int]:
    ours = (signal.SIG_DFL, signal.default_int_handler, _stop)
    return [number for number, handler in _handlers().items() if handler in ours]


@contextmanager
def raising_stopped() -> Iterator[None]:
    with _handled_by(dict.fromkeys(_unclaimed(), _stop)):
        yield


@contextmanager
def ending_at_once() -> Iterator[None]:
    """For work that has nothing to save and that Python cannot interrupt, such as one long call of LAPACK."""
    with _handled_by(dict.fromkeys({signal.SIGINT, signal.SIGTERM}.intersection(_unclaimed()), signal.SIG_DFL)):
        yield


class HeldSignals:
    """A context in which signals wait for `release`, or for `GRACE_SECONDS` if that comes first."""

    def __init__(self) -> None:
        self.waiting: dict[int, float] = {}  # since when
        self._timers: list[threading.Timer] = []
        self._saving = False

    def __enter__(self) -> Self:
        self.handlers = {number: handler for number, handler in _handlers().items() if callable(handler)}
        for number in self.handlers:
            signal.signal(number, self._hold)
        return self

    def _hold(self, number: int, frame: Any) -> None:
        since = self.waiting.setdefault(number, time.monotonic())
        # Sent again, it ends a step that is too slow, even if a library swallows the first exception.
        self._timers.append(timer := threading.Timer(GRACE_SECONDS, os.kill, [os.getpid(), number]))
        timer.daemon = True
        timer.start()
        if time.monotonic() - since >= GRACE_SECONDS and not self._saving:
            self.handlers[number](number, frame)

    def release(self, save: Callable[[], None]) -> None:
        """Saves, and then lets the waiting signals take their course."""
        self._saving = True
        try:
            save()
        finally:
            self._saving = False
        self._deliver()

    def _deliver(self) -> None:
        self._cancel_timers()
        waiting, self.waiting = self.waiting, {}
        for number in sorted(waiting):  # a request to requeue comes ahead of SIGTERM
            self.handlers[number](number, None)

    def _cancel_timers(self) -> None:
        while self._timers:
            self._timers.pop().cancel()

    def __exit__(self, kind: Any, *_: Any) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        self._cancel_timers()
        if kind is None:
            self._deliver()
