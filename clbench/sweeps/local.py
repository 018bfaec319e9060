"""Spreads a sweep's runs over processes on this machine."""

import multiprocessing
import re
import sys
from itertools import islice
from multiprocessing import connection

import torch

from clbench.base.progress import note
from clbench.compute.devices import choose_device, companions
from clbench.data.blobs import cores
from clbench.records.store import Results
from clbench.sweeps.orders import Order, Poll
from clbench.sweeps.worker import Worker

SLOW_IMPORTS = ("sklearn.metrics", "timm", Worker.__module__)
"""Those of the core. On the CPU, workers are forked from a process that has imported these and the plugins'
libraries, which saves each of them seconds."""
MOST_FOLLOWERS = 7
"""The most runs that share another's training. More would leave the other workers idle."""


class Local:
    """Runs of built-in code take turns in a process. Any other run has one to itself, so that a plugin's
    global variables cannot carry anything from one run to the next."""

    def __init__(self, jobs: int | None, device: str) -> None:
        chosen = choose_device(device)
        devices = list(map(str, companions(device, chosen)))
        self.free = [devices[i % len(devices)] for i in range(jobs or len(devices))]
        self.threads = max(1, min(cores(), torch.get_num_threads()) // len(self.free))
        self.waiting: list[Order] = []
        self.running: list[Worker] = []
        self.forks = chosen.type == "cpu" and "forkserver" in multiprocessing.get_all_start_methods()

    def submit(self, orders: list[Order]) -> None:
        if self.forks:
            late = (name for name in sys.modules if re.fullmatch(r"torch\.\w+", name))  # such as its compiler
            wanted = sorted(set(SLOW_IMPORTS).union(late, *(order.libraries for order in orders)))
            multiprocessing.set_forkserver_preload([name for name in wanted if name in sys.modules])
        self.waiting += orders
        self._start()

    def wait(self) -> None:
        """Returns as soon as a run ends, so that the next one starts at once."""
        connection.wait([worker.line for worker in self.running], timeout=0.05)

    def poll(self) -> Poll:
        ended = []
        for worker in [worker for worker in self.running if worker.is_done()]:
            order, *followers = worker.orders
            done = [other for other in followers if Results(other.folder).get(other.run_id)]
            self.waiting[:0] = [other for other in followers if other not in done]
            ended += [(one, worker.cause) for one in (order, *done)]
            if worker.process.is_alive() and order.built_in and self.waiting and self.waiting[0].built_in:
                worker.begin(self._next())
            else:
                worker.dismiss()
                self.running.remove(worker)
                self.free.append(worker.device)
        self._start()
        return Poll([worker.orders[0] for worker in self.running], ended)

    def _start(self) -> None:
        context = multiprocessing.get_context("forkserver" if self.forks else "spawn")
        while self.waiting and self.free:
            self.running.append(worker := Worker(context, self.free.pop(0), self.threads))
            worker.begin(self._next())

    def _next(self) -> list[Order]:
        """The first waiting order, and those that can share its training."""
        order = self.waiting.pop(0)
        alike = (
            o
            for o in self.waiting
            if order.training_key and (o.training_key, o.scenario) == (order.training_key, order.scenario)
        )
        followers = list(islice(alike, MOST_FOLLOWERS))
        for other in followers:
            self.waiting.remove(other)
        return [order, *followers]

    def stop(self) -> None:
        note("Stopping the runs at their next checkpoints.")
        try:
            for worker in self.running:
                worker.line.close()
                worker.process.terminate()
            for worker in self.running:
                worker.process.join()
        finally:
            for worker in self.running:
                worker.process.kill()
