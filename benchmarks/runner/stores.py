"""Where each back end keeps its data. A server starts once, and is emptied before each trial."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

ROOT = Path(__file__).resolve().parents[2]

# Neither is /tmp, which is often in memory, where a sync costs nothing. A server may run as
# nobody, who cannot always reach the checkout.
FILES = ROOT / "build/bench/stores"
SERVERS = Path("/var/tmp")

# What with-server runs: it hands over its environment, and lasts as long as its input.
RELAY = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def size_of_files(directory: Path) -> int:
    return sum(file.stat().st_size for file in directory.iterdir())


class Store:
    """Lasts as long as the stack. This one is in the driver's memory."""

    version: str | None = None

    def __init__(self, stack: ExitStack) -> None:
        FILES.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def fresh(self) -> Iterator[tuple[str, Path]]:
        """Yields the URL of an empty store, and an empty directory to run in."""
        with TemporaryDirectory(dir=FILES) as name:
            self.directory = Path(name)
            yield self.empty(), self.directory

    def empty(self) -> str:
        return "memory:"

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

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        relay = stack.enter_context(
            subprocess.Popen(
                [ROOT / "scripts/with-server", self.name, sys.executable, "-c", RELAY],
                env={**os.environ, "TMPDIR": str(SERVERS)},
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
