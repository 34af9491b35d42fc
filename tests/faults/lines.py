"""How the run talks with its agents and viewers: JSON, one line at a time."""

import json
import subprocess
import sys
import threading
from contextlib import suppress

from tests.support.docs import ROOT

_saying = threading.Lock()


def say(kind, number, **fields):
    with _saying:
        print(json.dumps({"kind": kind, "number": number, **fields}), flush=True)


def for_each_line(work):
    for line in sys.stdin:
        threading.Thread(target=work, args=[json.loads(line)], daemon=True).start()


class Child:
    """The other end. `hear` gets what the process says, and `log` its complaints."""

    def __init__(self, command, hear, log, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self.log = log
        with log.open("w") as stderr:
            self.process = subprocess.Popen(command, cwd=ROOT, env=env, stderr=stderr, **pipes)
        self._reader = threading.Thread(target=self._read, args=[hear])
        self._reader.start()

    def tell(self, **fields):
        print(json.dumps(fields), file=self.process.stdin, flush=True)

    def close(self):
        self.process.kill()
        self._reader.join()
        self.process.wait()
        self.process.stdout.close()
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def _read(self, hear):
        for line in self.process.stdout:
            if line.endswith("\n"):
                hear(**json.loads(line))
