"""The brokers and the clouds."""

from typing import ClassVar

from .backends import Backend, Fault
from .processes import free_port


class RabbitMq(Backend):
    ordered = False


class Kafka(Backend):
    """Clients go where the broker tells them to, so they all share one link."""

    delays = False
    lease = 6.0
    settings: ClassVar = {"messaging.kafka.partitions": "3", "messaging.kafka.hand-over": "2s"}

    async def start(self) -> None:
        self.port = free_port()
        self.server = await self.stage.server(self.name, SERVER_PROXY_PORTS=str(self.port))
        await self.link("all", self.server.port, self.port)

    async def reach(self, member: str) -> tuple[str, dict[str, str]]:
        return f"kafka://127.0.0.1:{self.port}", {}


class Emulator(Backend):
    """It keeps its messages in memory, so it is never restarted."""

    def faults(self) -> dict[str, Fault]:
        return {}


class Sqs(Emulator):
    ordered = False


class PubSub(Emulator):
    lease = 10.0


BROKERS: dict[str, type[Backend]] = {
    "rabbitmq": RabbitMq,
    "kafka": Kafka,
    "sqs": Sqs,
    "pubsub": PubSub,
}
