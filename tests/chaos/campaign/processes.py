"""Child processes, none of which outlives the runner."""

import asyncio
import contextlib
import json
import os
import random
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PATIENCE = 180  # Seconds, for what only a broken set-up fails to do.


class SetupError(Exception):
    """The campaign could not be run. It says nothing of the guarantees."""


def free_port() -> int:
    """Below the ports of outgoing connections, one of which could take it during a fault."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as trial, contextlib.suppress(OSError):
            trial.bind(("127.0.0.1", port))
            return port


async def eventually(what: str, holds: Callable[[], Awaitable[bool]]) -> None:
    deadline = asyncio.get_running_loop().time() + PATIENCE
    while not await holds():
        if asyncio.get_running_loop().time() > deadline:
            raise SetupError(f"waited in vain for {what}")
        await asyncio.sleep(0.2)


async def output_of(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env
    )
    out, errors = await process.communicate()
    if process.returncode != 0:
        raise SetupError(f"{' '.join(map(str, command))} failed: {errors.decode()}")
    return out.decode().strip()


def send_signal(process: Process, number: int) -> None:
    # Process.send_signal may reap the child, and asyncio then reports a made-up status.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


async def kill(process: Process) -> None:
    send_signal(process, 9)
    await process.wait()


class Stage:
    """A run's folder, and all that has to be ended with the run."""

    def __init__(self, folder: Path, exits: contextlib.AsyncExitStack) -> None:
        self.folder = folder
        self.exits = exits

    async def spawn(
        self, log: str, *command: str | Path, env: Mapping[str, str] | None = None
    ) -> Process:
        with (self.folder / f"{log}.log").open("a") as output:
            process = await asyncio.create_subprocess_exec(
                *("setpriv", "--pdeathsig", "KILL", *command),
                stdin=DEVNULL,
                stdout=output,
                stderr=STDOUT,
                cwd=self.folder,
                env=env,
                process_group=0,
            )
        self.exits.push_async_callback(kill, process)
        return process

    async def server(self, name: str, **variables: str) -> "Server":
        """Under scripts/with-server, which cleans up when the pipe from the runner closes."""
        hold = "import json, os; print(json.dumps({**os.environ}), flush=True); os.read(0, 1)"
        process = await asyncio.create_subprocess_exec(
            *(ROOT / "scripts/with-server", name, sys.executable, "-c", hold),
            stdin=PIPE,
            stdout=PIPE,
            env={**os.environ, **variables},
            limit=1 << 22,
            process_group=0,
        )
        assert process.stdout
        self.exits.push_async_callback(process.communicate, b"\n")
        line = await process.stdout.readline()
        if not line:
            raise SetupError(f"{name} did not start")
        return Server(json.loads(line))


class Server:
    def __init__(self, env: dict[str, str]) -> None:
        self.url = env.pop("MAILROOM_MESSAGING_URL")
        self.port = int(env["SERVER_PORT"])
        self.env = env

    async def control(self, *arguments: str) -> str:
        return await output_of(self.env["SERVER_CONTROL"], *arguments, env=self.env)
