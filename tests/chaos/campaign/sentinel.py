"""Three Redis servers and a Sentinel. All that reaches a server goes through its one link."""

import asyncio
import contextlib
import signal
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable
from random import Random

from . import network
from .backends import Fault, Store
from .processes import ROOT, SetupError, Stage, eventually, free_port, kill, output_of, send_signal


async def ask(port: int, *command: str) -> str:
    with contextlib.suppress(SetupError):
        return await output_of("redis-cli", "-h", "127.0.0.1", "-p", str(port), *command)
    return ""


class Node:
    process: Process

    def __init__(self, stage: Stage, name: str) -> None:
        self.stage = stage
        self.name = name
        self.port = free_port()
        self.link = network.Link(stage, name, self.port)

    async def create(self, *lines: str) -> None:
        folder = self.stage.folder / self.name
        folder.mkdir()
        lines = ("bind 127.0.0.1", f"port {self.port}", f'dir "{folder}"', *lines)
        (folder / "redis.conf").write_text("\n".join(lines) + "\n")
        await self.start()

    async def start(self) -> None:
        mode = ["--sentinel"] if self.name == "sentinel" else []
        configuration = self.stage.folder / self.name / "redis.conf"
        self.process = await self.stage.spawn(self.name, "redis-server", configuration, *mode)


class RedisSentinel(Store):
    async def start(self) -> None:
        await output_of(ROOT / "scripts/with-server", "redis", "true")
        self.nodes = [Node(self.stage, f"redis-{number}") for number in range(3)]
        first = self.nodes[0].link.port
        for node in self.nodes:
            await node.link.open()
            await node.create(
                *("appendonly yes", 'save ""', "repl-diskless-sync-delay 0"),
                f"replica-announce-port {node.link.port}",
                f"replicaof 127.0.0.1 {first}" if node.link.port != first else "",
            )
        # Sentinel would otherwise look for the replicas again only after 10 s.
        await eventually("the replicas", lambda: self.has_replicas(self.nodes[0]))
        self.sentinel = Node(self.stage, "sentinel")
        await self.sentinel.create(
            f"sentinel monitor main 127.0.0.1 {first} 1",
            "sentinel down-after-milliseconds main 2000",
            "sentinel failover-timeout main 5000",
            "sentinel parallel-syncs main 2",
        )
        await eventually("Sentinel", self.is_whole)

    async def reach(self, member: str) -> tuple[str, dict[str, str]]:
        return f"redis://127.0.0.1:{await self.link(member, self.sentinel.port)}?sentinel=main", {}

    def faults(self) -> dict[str, Fault]:
        return {
            "failover-by-crash": self.failover(self.crash),
            "failover-by-freeze": self.failover(self.freeze),
            "failover-by-network": self.failover(self.isolate),
            "failover-when-behind": self.failover(self.crash_when_ahead),
            "failover-by-order": self.failover(self.order),
        }

    def failover(self, cause: Callable[[Node, Random], Awaitable[None]]) -> Fault:
        async def fault(random: Random, _: float) -> None:
            await eventually("a primary with two replicas", self.is_whole)
            await cause(await self.primary(), random)
            await eventually("a primary with two replicas", self.is_whole)

        return fault

    async def crash(self, node: Node, _: Random) -> None:
        await kill(node.process)
        await self.replaced(node)
        await node.start()

    async def crash_when_ahead(self, node: Node, random: Random) -> None:
        """Clients still reach the primary while its replicas cannot, and then it dies."""
        replicas = [each for each in self.nodes if each is not node]
        for each in replicas:
            await ask(each.port, "CONFIG", "SET", "masterauth", "wrong")
        await ask(node.port, "CLIENT", "KILL", "TYPE", "replica")
        await asyncio.sleep(random.uniform(2, 6))
        await kill(node.process)
        for each in replicas:
            await ask(each.port, "CONFIG", "SET", "masterauth", "")
        await self.crash(node, random)

    async def freeze(self, node: Node, _: Random) -> None:
        send_signal(node.process, signal.SIGSTOP)
        await self.replaced(node)
        send_signal(node.process, signal.SIGCONT)

    async def isolate(self, node: Node, random: Random) -> None:
        fault = random.choice(("cut", "silence", "silence-requests", "silence-answers"))
        await node.link.suffer(fault, random, 5)

    async def order(self, node: Node, _: Random) -> None:
        async def is_accepted() -> bool:
            return await ask(self.sentinel.port, "SENTINEL", "FAILOVER", "main") == "OK"

        await eventually("Sentinel to begin a failover", is_accepted)
        await self.replaced(node)

    async def primary(self) -> Node:
        address = await ask(self.sentinel.port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
        return next((n for n in self.nodes if str(n.link.port) in address.split()), self.nodes[0])

    async def replaced(self, node: Node) -> None:
        async def is_replaced() -> bool:
            return await self.primary() is not node

        await eventually("the failover", is_replaced)

    async def has_replicas(self, node: Node) -> bool:
        return (await ask(node.port, "INFO", "replication")).count("state=online") == 2

    async def is_whole(self) -> bool:
        await asyncio.gather(asyncio.sleep(0.3), *(node.link.open() for node in self.nodes))
        replicas = await ask(self.sentinel.port, "SENTINEL", "REPLICAS", "main")
        return replicas.count("flags\nslave\n") == 2 and await self.has_replicas(
            await self.primary()
        )
