"""Progress bars and messages on stderr, and the handling of Ctrl-C."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console


class Progress:
    def __init__(self, visible: bool = True) -> None:
        self.console = Console(
            stderr=True, quiet=not visible, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self.stopping = False
        """Set by Ctrl-C. The loop finishes its step, saves and stops."""

    def say(self, message: str) -> None:
        self.console.print(message)

    @contextmanager
    def bar(self, name: str, done: int, total: int) -> Iterator[Callable[[int, float], None]]:
        """Gives a function to call with the step reached and the best validation score."""
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
            bars.TextColumn("{task.fields[best]}"),
        )
        animated = self.console.is_terminal
        with (
            bars.Progress(
                *columns, console=self.console, refresh_per_second=4, disable=not animated
            ) as shown,
            self._deferring_ctrl_c(),
        ):
            task = shown.add_task(name, total=total, completed=done, best="")

            def advance(step: int, score: float) -> None:
                logged = not animated and total > 1000 and step * 10 // total > (step - 1) * 10 // total
                if logged or step % 10 == 0 or step == total:
                    best = f"best validation score {score:.3g}" if score and math.isfinite(score) else ""
                    shown.update(task, completed=step, best=best)
                    if logged:
                        self.say(f"{name}: step {step:,} of {total:,}  {best}".rstrip())

            yield advance

    @contextmanager
    def _deferring_ctrl_c(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def stop(*_: object) -> None:
            self.stopping = True
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait

        previous = signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
