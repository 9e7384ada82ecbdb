"""Where each back end keeps its data. A server starts once, and is emptied before each trial."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from .proxy import LOOPBACK, Proxy

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/release/bin"

# Neither is /tmp, which is often in memory, where a sync costs nothing. A server may run as
# nobody, who cannot always reach the checkout.
FILES = ROOT / "build/bench/stores"
SERVERS = Path("/var/tmp")

# What with-server runs: it hands over its environment, and lasts as long as its input.
RELAY = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"

# The variables by which a client finds its cloud and its account.
CLOUD_VARIABLES = ("AWS_", "GCE_", "GOOGLE_", "PUBSUB_")


def inherited() -> dict[str, str]:
    """The environment, less the user's own settings and accounts."""
    theirs = ("MAILROOM_", "SPRING_", "CN1_", "PG", *CLOUD_VARIABLES)
    return {name: value for name, value in os.environ.items() if not name.startswith(theirs)}


def size_of_files(directory: Path, pattern: str = "*") -> int:
    size = 0
    for file in directory.glob(pattern):
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size


class Store:
    """Lasts as long as the stack. This one is in the driver's memory."""

    version: str | None = None

    def __init__(self, stack: ExitStack) -> None:
        FILES.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def fresh(self, direct: bool = False) -> Iterator[tuple[str, Path]]:
        """Yields the URL of an empty store, past any proxy if `direct`, and an empty directory."""
        self.direct = direct
        with TemporaryDirectory(dir=FILES) as name:
            self.directory = Path(name)
            yield self.empty(), self.directory

    def empty(self) -> str:
        return "memory:"

    def variables(self) -> Mapping[str, str]:
        """What a driver needs in its environment."""
        return {}

    def requests(self) -> int:
        """How many a proxy has counted so far."""
        return 0

    def settle(self) -> None:
        """Does, after a fill, what the server would have done by itself before long."""

    def outage(self) -> AbstractContextManager[None]:
        """Keeps the broker stopped."""
        raise NotImplementedError

    def size(self) -> int:
        return size_of_files(self.directory)


class Sqlite(Store):
    def empty(self) -> str:
        return f"sqlite:{self.directory}/bench.db"


class Server(Store):
    name: ClassVar[str]
    tuning: ClassVar[Mapping[str, str]] = {}  # Variables for with-server.

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        relay = stack.enter_context(
            subprocess.Popen(
                [ROOT / "scripts/with-server", self.name, sys.executable, "-c", RELAY],
                env={**inherited(), **self.tuning, "TMPDIR": str(SERVERS)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        assert relay.stdout
        line = relay.stdout.readline() or sys.exit(f"could not start {self.name}")
        self.environment: dict[str, str] = json.loads(line)
        self.url: str = self.environment["MAILROOM_MESSAGING_URL"]
        self.version = self.describe()

    def describe(self) -> str:
        raise NotImplementedError

    def control(self, *words: str) -> str:
        command = [self.environment["SERVER_CONTROL"], *words]
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    def admin(self, *words: str) -> str:
        return self.control("admin", *words)

    @contextmanager
    def outage(self) -> Iterator[None]:
        self.control("stop")
        yield
        self.control("start")


class Redis(Server):
    name = "redis"

    def info(self) -> dict[str, str]:
        return dict(re.findall(r"^(\w+):(\S*)", self.admin("INFO"), re.MULTILINE))

    def describe(self) -> str:
        policy = self.admin("CONFIG", "GET", "appendfsync").split()[-1]
        return f"Redis {self.info()['redis_version']}, appendonly, appendfsync {policy}"

    def empty(self) -> str:
        self.admin("FLUSHALL")
        self.settle()
        # Or the length of the log, and so the moment of its rewrite, would depend on earlier runs.
        self.admin("BGREWRITEAOF")
        self.settle()
        return self.url

    def settle(self) -> None:
        jobs = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
        while "1" in map(self.info().get, jobs):
            time.sleep(0.02)

    def size(self) -> int:
        return int(self.info()["used_memory"])


class Postgres(Server):
    name = "postgres"

    def describe(self) -> str:
        return f"PostgreSQL {self.admin('--command=SHOW server_version').split()[0]}"

    def empty(self) -> str:
        self.admin(
            "--dbname=postgres",
            "--command=DROP DATABASE mailroom WITH (FORCE)",
            "--command=CREATE DATABASE mailroom OWNER mailroom",
        )
        return self.url

    def settle(self) -> None:
        self.admin("--command=ANALYZE")

    def size(self) -> int:
        return int(self.admin("--command=SELECT pg_database_size('mailroom')"))


class RedisAndPostgres(Redis):
    """Redis is the broker, and PostgreSQL has the outbox and the inbox."""

    def __init__(self, stack: ExitStack) -> None:
        self.database = Postgres(stack)
        super().__init__(stack)

    def describe(self) -> str:
        return f"{super().describe()}, beside {self.database.version}"

    def empty(self) -> str:
        return f"{super().empty()} {self.database.empty()}"

    def settle(self) -> None:
        super().settle()
        self.database.settle()


class Mysql(Server):
    name = "mysql"

    def describe(self) -> str:
        return self.admin("--execute=SELECT version()")

    def empty(self) -> str:
        self.admin("--execute=DROP DATABASE mailroom; CREATE DATABASE mailroom")
        return self.url

    def size(self) -> int:
        return size_of_files(Path(self.environment["SERVER_FOLDER"], "data/mailroom"))


class Broker(Server):
    """Has chores for its raw driver, which starts far sooner than the server's own tools."""

    raw_driver: ClassVar[str]

    def raw(self, step: str, count: int = 0) -> None:
        subprocess.check_output([BIN / self.raw_driver, step, self.url, str(count)], timeout=120)


def delete_queues(rabbitmq: Server) -> None:
    delete = 'rabbit_amqqueue:delete(Q, false, false, <<"bench">>)'
    rabbitmq.admin("eval", f"[{delete} || Q <- rabbit_amqqueue:list()].")


class Rabbitmq(Broker):
    name = "rabbitmq"
    raw_driver = "bench_raw_amqp"

    def describe(self) -> str:
        return f"RabbitMQ {self.admin('version')}, quorum queues"

    def empty(self) -> str:
        delete_queues(self)
        self.raw("fill")  # Declares the queue, so that every driver has the same kind.
        return self.url


class Kafka(Broker):
    name = "kafka"
    raw_driver = "bench_raw_kafka"
    tuning: ClassVar = {"KAFKA_JVM_OPTIONS": "-Xms1g -Xmx1g -XX:+UseParallelGC"}

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        # The broker is a JVM too, and the first driver must not pay for its warming up.
        self.empty()
        self.raw("fill", 2_000_000)
        self.raw("drain", 2_000_000)

    def describe(self) -> str:
        version = self.admin("org.apache.kafka.tools.TopicCommand", "--version").split()[0]
        return f"Apache Kafka {version}, one node, 4 partitions"

    def empty(self) -> str:
        self.raw("empty")
        return self.url


class Emulator(Server):
    """A cloud service's stand-in, behind the proxy."""

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        self.port = int(self.environment["SERVER_PORT"])
        self.proxy = stack.enter_context(Proxy(self.port))

    def routed(self, text: str) -> str:
        port = self.port if self.direct else self.proxy.server_port
        return text.replace(f"{LOOPBACK}:{self.port}", f"{LOOPBACK}:{port}")

    def variables(self) -> Mapping[str, str]:
        given = self.environment.items()
        return {name: self.routed(text) for name, text in given if name.startswith(CLOUD_VARIABLES)}

    def requests(self) -> int:
        return self.proxy.requests


class Sqs(Emulator):
    name = "sqs"

    def describe(self) -> str:
        return "moto, standard queues"

    def empty(self) -> str:
        with closing(HTTPConnection(LOOPBACK, self.port)) as moto:
            moto.request("POST", "/moto-api/reset")
            moto.getresponse().read()
        return self.routed(self.url)


class Pubsub(Emulator):
    name = "pubsub"

    def describe(self) -> str:
        return "pstest, behind its JSON front"

    def empty(self) -> str:
        self.control("crash")
        self.control("start")
        return self.url
