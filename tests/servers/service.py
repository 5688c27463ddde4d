import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers.process import wait_until


class Service:
    """A real driftmend process: Service("serve", "--port", "0"). `prelude` is Python to run in it first."""

    def __init__(self, *arguments, prelude=""):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        script = f"{prelude}\nfrom driftmend.cli import main\nmain()"
        with self._log.open("wb") as log:
            command = [sys.executable, "-c", script, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def logged(self, message):
        """Wait for a log entry with this message, and return it."""

        def find():
            alive = self.process.poll() is None
            lines = [line for line in self.log.splitlines(True) if line.startswith("{") and line[-1] == "\n"]
            found = [entry for entry in map(json.loads, lines) if entry.get("message") == message]
            assert found or alive, self.log
            return found

        return wait_until(find, f"the log to say {message}", timeout=120)[0]

    @property
    def url(self):
        return self.logged("listening")["url"]

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill()
        self.process.wait()
        if failure:
            print(self.log)
        self._folder.cleanup()
