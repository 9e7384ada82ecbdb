"""What differs between back ends: how to reach each, and how to break it."""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random
from typing import ClassVar

from .network import Link
from .processes import Server, Stage

# Breaks something for about so many seconds, and returns once it is whole again.
Fault = Callable[[Random, float], Awaitable[None]]
AUDITOR = "auditor"


class Backend:
    """One server of scripts/with-server, which each member reaches by a link of its own."""

    ordered = True
    delays = True
    is_database = False
    is_store = False
    lease = 4.0  # Seconds, unless --lease is given.
    settings: ClassVar[dict[str, str]] = {}  # Without `mailroom.`.

    server: Server

    def __init__(self, name: str, stage: Stage) -> None:
        self.name = name
        self.stage = stage
        self.links: list[Link] = []  # Those that network faults strike, at any time.

    async def start(self) -> None:
        self.server = await self.stage.server(self.name)

    async def link(self, member: str, upstream: int, port: int | None = None) -> int:
        """Returns a port that leads to `upstream`. The auditor's is never broken."""
        if member == AUDITOR:
            return upstream
        added = Link(self.stage, f"{member}>{self.name}", upstream, port)
        await added.open()
        self.links.append(added)
        return added.port

    async def reach(self, member: str) -> tuple[str, dict[str, str]]:
        """The member's URL, and its environment. It is asked once for each."""
        port = await self.link(member, self.server.port)

        def rerouted(text: str) -> str:
            return text.replace(f"127.0.0.1:{self.server.port}", f"127.0.0.1:{port}")

        return rerouted(self.server.url), {k: rerouted(v) for k, v in self.server.env.items()}

    def faults(self) -> dict[str, Fault]:
        """Those of the server. One runs at a time, beside those of processes and links."""
        return {"server-crash": self.outage("crash"), "server-restart": self.outage("stop")}

    def outage(self, action: str) -> Fault:
        async def fault(_: Random, seconds: float) -> None:
            await self.server.control(action)
            await asyncio.sleep(seconds)
            await self.server.control("start")

        return fault


class Store(Backend):
    is_store = True


class Database(Store):
    is_database = True


class Sqlite(Database):
    async def start(self) -> None:
        pass

    async def reach(self, member: str) -> tuple[str, dict[str, str]]:
        return f"sqlite:{self.stage.folder}/chaos.db", {}

    def faults(self) -> dict[str, Fault]:
        return {}
