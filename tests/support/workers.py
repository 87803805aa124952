"""`reach worker`, and other commands, as real processes."""

import os
import subprocess
import sys
import tempfile
import time

REACH = [sys.executable, "-m", "agent_reach_lc"]


class WorkerProcess:
    def __init__(self, *arguments, env=None):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [*REACH, "worker", "--lease", "8", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, env={**os.environ, **(env or {})}, stdout=self._log, stderr=self._log
        )
        self.until_it_says("Working on")

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def until_it_says(self, words):
        deadline = time.monotonic() + 100
        while words not in self.output:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                assert words in self.output, self.output
            time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
