"""Runs command lines in processes that are forked from one that has done the slow imports.

A fault is Python code that the process executes first; it can use `at_line`.
"""

import json
import os
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace


class Forks:
    def __init__(self, server):
        self.server = server

    def together(self, *commands, fault=""):
        """Each command's `code`, `out` and `err`, and the `runs` that it printed as JSON."""
        words = [[str(word) for word in command] for command in commands]
        request = {
            "commands": words,
            "fault": fault,
            "environment": dict(os.environ),
            "folder": str(Path.cwd()),
        }
        print(json.dumps(request), file=self.server.stdin, flush=True)
        outcomes = [SimpleNamespace(**outcome) for outcome in json.loads(self.server.stdout.readline())]
        for outcome in outcomes:
            outcome.runs = [json.loads(line) for line in outcome.out.splitlines() if line.startswith("{")]
        return outcomes

    def __call__(self, *command, fault=""):
        return self.together(command, fault=fault)[0]


@contextmanager
def serving():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "support.forks"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, env=environment) as server:
        yield Forks(server)


def at_line(functions, number):
    """Counts the lines of clbench that run within the named functions, and sends SIGKILL at line `number`.

    If the process lives, it prints the count.
    """
    counted = SimpleNamespace(lines=0, depth=0)

    def trace(frame, event, _):
        if "clbench" not in frame.f_globals.get("__name__", ""):
            return None
        if frame.f_code.co_qualname in functions and event in ("call", "return"):
            counted.depth += 1 if event == "call" else -1
            if not counted.depth:
                print("lines", counted.lines, file=sys.stderr)
        elif event == "line" and counted.depth:
            counted.lines += 1
            if counted.lines == number:
                os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)


def _child(request, command, out, err):
    code = 1
    try:
        os.dup2(out, 1)
        os.dup2(err, 2)
        os.chdir(request["folder"])
        os.environ.clear()
        os.environ.update(request["environment"])
        exec(request["fault"], {"at_line": at_line})
        cli.main(command)
    except SystemExit as ended:
        code = ended.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def _start(request, command):
    """Output goes through pipes, to which no limit on the size of files applies."""
    pipes = [os.pipe(), os.pipe()]
    if not (pid := os.fork()):
        _child(request, command, pipes[0][1], pipes[1][1])
    for _, end in pipes:
        os.close(end)
    return pid, [os.fdopen(end, errors="replace") for end, _ in pipes]


def _finish(pid, files):
    with files[0] as out, files[1] as err:
        texts = {"err": err.read(), "out": out.read()}
    return texts | {"code": os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}


if __name__ == "__main__":
    import sklearn.datasets
    import sklearn.metrics  # noqa: F401
    import torch._dynamo  # noqa: F401

    from clbench import api, cli  # noqa: F401
    from clbench.backbones import catalog  # noqa: F401
    from clbench.engine import runner  # noqa: F401

    for line in sys.stdin:
        asked = json.loads(line)
        children = [_start(asked, command) for command in asked["commands"]]
        print(json.dumps([_finish(*child) for child in children]), flush=True)
