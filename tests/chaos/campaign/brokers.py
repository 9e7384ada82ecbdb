"""The brokers and the clouds."""

import asyncio
import os
import signal
from random import Random
from typing import ClassVar

from .backends import Backend, Fault
from .processes import free_port


class Broker(Backend):
    """One node, or a cluster of which one node at a time is lost."""

    @property
    def nodes(self) -> int:
        return 3 if self.name.endswith("-cluster") else 1

    @property
    def ports(self) -> list[int]:
        return [int(port) for port in self.server.env["SERVER_PORTS"].split()]

    def url_through(self, ports: list[int]) -> str:
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
        return self.server.url.partition("127.0.0.1")[0] + hosts

    def faults(self) -> dict[str, Fault]:
        if self.nodes == 1:
            return super().faults()
        return {
            "node-crash": self.node_outage("crash"),
            "node-restart": self.node_outage("stop"),
            "node-freeze": self.freeze,
        }

    def node_outage(self, action: str) -> Fault:
        async def fault(random: Random, seconds: float) -> None:
            node = ("--node", str(random.randint(1, self.nodes)))
            await self.server.control(*node, action)
            # Long enough for the others to take over, and for traffic to flow without it.
            await asyncio.sleep(self.lease + seconds)
            await self.server.control(*node, "start")

        return fault

    async def freeze(self, random: Random, seconds: float) -> None:
        pid = int(await self.server.control("--node", str(random.randint(1, self.nodes)), "pid"))
        os.kill(pid, signal.SIGSTOP)
        try:
            await asyncio.sleep(self.lease + seconds)
        finally:
            os.kill(pid, signal.SIGCONT)


class RabbitMq(Broker):
    """In a cluster each member begins with a node of its own, and has one link that can break."""

    ordered = False
    reached = 0

    async def reach(self, member: str) -> tuple[str, dict[str, str]]:
        self.reached += 1
        first = self.reached % self.nodes
        ports = self.ports[first:] + self.ports[:first]
        return self.url_through([await self.link(member, ports[0]), *ports[1:]]), {}


class Kafka(Broker):
    """Clients go where the broker tells them to, so they all share one link to each node."""

    delays = False
    lease = 6.0
    settings: ClassVar = {"messaging.kafka.partitions": "3", "messaging.kafka.hand-over": "2s"}

    async def start(self) -> None:
        self.proxies: list[int] = []
        while len(set(self.proxies)) < self.nodes:
            self.proxies = [free_port() for _ in range(self.nodes)]
        advertised = " ".join(map(str, self.proxies))
        self.server = await self.stage.server(self.name, SERVER_PROXY_PORTS=advertised)
        for node, (port, proxy) in enumerate(zip(self.ports, self.proxies, strict=True), 1):
            await self.link(f"all{node}", port, proxy)

    async def reach(self, member: str) -> tuple[str, dict[str, str]]:
        return self.url_through(self.proxies), {}


class Emulator(Backend):
    """It keeps its messages in memory, so it is never restarted."""

    def faults(self) -> dict[str, Fault]:
        return {}


class Sqs(Emulator):
    ordered = False


class SqsFifo(Emulator):
    async def start(self) -> None:
        self.server = await self.stage.server("sqs")
        self.server.url += "?fifo=true"


class PubSub(Emulator):
    lease = 10.0


BROKERS: dict[str, type[Backend]] = {
    "rabbitmq": RabbitMq,
    "rabbitmq-cluster": RabbitMq,
    "kafka": Kafka,
    "kafka-cluster": Kafka,
    "sqs": Sqs,
    "sqs-fifo": SqsFifo,
    "pubsub": PubSub,
}
