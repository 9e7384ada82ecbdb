"""The processes of peer.cpp."""

import asyncio
import os
import signal
from asyncio.subprocess import Process
from dataclasses import dataclass
from pathlib import Path

from .history import Journal
from .processes import PATIENCE, Stage, kill, send_signal

FAULTS = ("kill", "terminate", "pause", "long-pause")


@dataclass
class Member:
    """A place in the fleet. Each process that fills it has a name of its own."""

    name: str
    role: str
    program: Path
    arguments: list[str]
    env: dict[str, str]
    stage: Stage
    journal: Journal
    lives: int = 0
    process: Process | None = None

    @property
    def current(self) -> str:
        return f"{self.name}.{self.lives}"

    async def spawn(self, role: str, history: Path) -> Process:
        self.lives += 1
        command = (str(self.program), role, self.current, str(history), *self.arguments)
        return await self.stage.spawn(self.name, *command, env=self.env or os.environ)

    async def start(self) -> None:
        """Does nothing while it runs."""
        if self.process and self.process.returncode is not None:
            self.journal.record("died", self.current, self.process.returncode)
            self.process = None
        self.process = self.process or await self.spawn(self.role, self.journal.path)

    async def stop(self, number: signal.Signals) -> None:
        process, self.process = self.process, None
        if not process:
            return
        send_signal(process, number)
        try:
            status = await asyncio.wait_for(process.wait(), PATIENCE / 2)
        except TimeoutError:
            self.journal.record("died", self.current, "hung")
            return await kill(process)
        # SIGTERM itself ends a process that has not yet come to run().
        if status not in (0, -number):
            self.journal.record("died", self.current, status)

    async def suffer(self, fault: str, seconds: float) -> None:
        await self.start()
        assert self.process
        if fault.endswith("pause"):
            send_signal(self.process, signal.SIGSTOP)
            await asyncio.sleep(seconds)
            send_signal(self.process, signal.SIGCONT)
        else:
            await self.stop(signal.SIGTERM if fault == "terminate" else signal.SIGKILL)
            await asyncio.sleep(seconds)
            await self.start()

    async def attempt(self, role: str, history: Path, seconds: float) -> bool:
        """Runs a role that ends by itself."""
        process = await self.spawn(role, history)
        try:
            return await asyncio.wait_for(process.wait(), seconds) == 0
        except TimeoutError:
            await kill(process)
            return False
