"""A process that carries out a sweep's runs, one after the other."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from clbench.base.errors import UserError
from clbench.base.files import writing
from clbench.compute.allocator import release_memory
from clbench.sweeps.orders import Order


class Worker:
    def __init__(self, context: Any, device: str, threads: int) -> None:
        self.device = device
        self.orders: list[Order] = []
        """The one that it works on, and those that share its training."""
        self.line, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, device, threads, dict(os.environ)))
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:  # the new process would run the user's script again
            self.process.start()
        finally:
            sys.modules["__main__"] = main
            theirs.close()

    def begin(self, orders: list[Order]) -> None:
        self.orders = orders
        with writing(orders[0].log):
            orders[0].log.touch()
        with suppress(OSError):  # it has died, which `is_done` finds
            self.line.send(orders)

    def is_done(self) -> bool:
        """Whether its run has ended, with or without the process."""
        if self.process.is_alive() and not self.line.poll():
            return False
        try:
            if self.line.poll():
                self.line.recv()
        except (EOFError, OSError):
            self.process.join()
        return True

    def dismiss(self) -> None:
        """Waits for the process to end, so that its memory is free for the next one."""
        self.line.close()
        self.process.join()

    @property
    def cause(self) -> str:
        """Of a run that left neither a record nor a failure."""
        if (code := self.process.exitcode) == -9:
            return "It was killed, probably for lack of memory. Lower --jobs, or make the run smaller."
        return f"Its process ended with the code {code}."


def _work(line: Connection, device: str, threads: int, environment: dict[str, str]) -> None:
    """An unforeseen error ends the process, since it may have left the device unusable."""
    gc.freeze()  # one collection would copy every page that was inherited, which outlasts a small run
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)  # Ctrl-C is for the sweep, which passes it on once
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=_stop_with_the_sweep, daemon=True).start()
    torch.set_num_threads(threads)
    setting, chosen = None, None
    with threadpool_limits(threads):
        while orders := _next(line):
            order, *followers = orders
            with order.log.open("ab") as log:
                for number, stream in enumerate((sys.stdout, sys.stderr), 1):
                    stream.flush()
                    os.dup2(log.fileno(), number)
            if order.scenario != setting:
                setting, chosen = order.scenario, None
            try:
                chosen = order.carry_out(device, followers, chosen)
            except UserError as error:
                print(error, file=sys.stderr)
            release_memory()
            with suppress(OSError):
                line.send(None)


def _next(line: Connection) -> list[Order]:
    try:
        return line.recv()  # type: ignore[no-any-return]
    except (EOFError, OSError):
        return []


def _stop_with_the_sweep() -> None:
    if sweep := multiprocessing.parent_process():
        sweep.join()
        os.kill(os.getpid(), signal.SIGTERM)
