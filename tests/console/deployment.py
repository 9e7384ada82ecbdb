"""mailroom processes that share one SQLite file, in a folder of their own."""

import json
import os
import re
import secrets
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from browser import DEADLINE, until


class Deployment:
    def __init__(self, program: str, broker: str = "sqlite:mailroom.db") -> None:
        self.program = str(Path(program).resolve())
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.token = secrets.token_hex(16)
        self.running: list[subprocess.Popen[bytes]] = []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MAILROOM_MESSAGING_URL": broker,
            "MAILROOM_HTTP_TOKEN": self.token,
        }

    def close(self) -> None:
        self.stop(*self.running)
        self.scratch.cleanup()

    def run(self, *arguments: str, data: bytes = b"") -> str:
        return subprocess.run(
            [self.program, *arguments],
            input=data,
            env=self.env,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            timeout=DEADLINE,
            check=True,
        ).stdout.decode()

    def start(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        """Runs a command as the application `name`, until it is stopped."""
        with (self.folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                [self.program, *arguments],
                env=self.env | {"MAILROOM_APPLICATION_NAME": name},
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        self.running.append(process)
        return process

    def start_topology(self, name: str, topology: dict[str, Any]) -> subprocess.Popen[bytes]:
        (self.folder / f"{name}.yaml").write_text(json.dumps(topology))
        return self.start(name, "run", f"{name}.yaml")

    def start_console(self) -> str:
        """Returns its URL."""
        self.start("console", "console", "--set", "mailroom.http.address=127.0.0.1:0")
        log = self.folder / "console.log"
        found = until("the console", lambda: re.search(r"http://[\d.:]+/", log.read_text()))
        return found[0]

    def stop(self, *processes: subprocess.Popen[bytes]) -> None:
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.communicate(timeout=DEADLINE)
            finally:
                process.kill()
                self.running.remove(process)

    def group(self, destination: str, name: str) -> Any:
        listed = json.loads(self.run("status", "--json"))["destinations"]
        (groups,) = (each["groups"] for each in listed if each["name"] == destination)
        return next(group for group in groups if group["name"] == name)

    def dead(self, destination: str) -> list[str]:
        """The payloads, sorted."""
        lines = self.run("dlq", "list", destination, "--json").splitlines()
        return sorted(json.loads(line).get("payload", "") for line in lines)
