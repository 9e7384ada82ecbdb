"""The stores of the soak and of the growth benchmark, which can tell how much they hold."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from . import stores

SERVER_TABLES = "SELECT table_name FROM information_schema.tables WHERE table_name LIKE 'mailroom%'"


def count_rows(ask: Callable[[str], str], tables_query: str) -> int:
    counts = (f"(SELECT count(*) FROM {table})" for table in ask(tables_query).split())
    return int(ask(f"SELECT {' + '.join(counts)}"))


class Footprint(stores.Store):
    """This one is in the driver's memory."""

    lacks = ""  # Features that the back end refuses.
    left_to_sqlite: Sequence[str] = ("db.url",)  # The settings that it cannot serve.

    def stored(self) -> Mapping[str, float]:
        return {}


class Sqlite(stores.Sqlite, Footprint):
    left_to_sqlite = ()

    def ask(self, query: str) -> str:
        with closing(sqlite3.connect(f"file:{self.directory}/bench.db?mode=ro", uri=True)) as file:
            return " ".join(str(value) for (value,) in file.execute(query))

    def stored(self) -> Mapping[str, float]:
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
        return {"stored (KiB)": self.size() / 1024, "entries": count_rows(self.ask, tables)}


class Redis(stores.Redis, Footprint):
    def stored(self) -> Mapping[str, float]:
        return {"stored (KiB)": self.size() / 1024, "entries": int(self.admin("DBSIZE"))}


class Postgres(stores.Postgres, Footprint):
    left_to_sqlite = ()

    def stored(self) -> Mapping[str, float]:
        rows = count_rows(lambda query: self.admin(f"--command={query}"), SERVER_TABLES)
        return {"stored (KiB)": self.size() / 1024, "entries": rows}


class Mysql(stores.Mysql, Footprint):
    left_to_sqlite = ()

    def stored(self) -> Mapping[str, float]:
        rows = count_rows(lambda query: self.admin(f"--execute={query}", "mailroom"), SERVER_TABLES)
        return {"stored (KiB)": self.size() / 1024, "entries": rows}


class Broker(stores.Server, Footprint):
    left_to_sqlite = ("db.url", "kv.url")

    def describe(self) -> str:
        return self.name

    def empty(self) -> str:
        self.control("crash")
        self.control("start")
        return self.url


class Rabbitmq(Broker):
    name = "rabbitmq"
    lacks = "ordered,priority"

    def empty(self) -> str:
        stores.delete_queues(self)
        return self.url

    def stored(self) -> Mapping[str, float]:
        """Its files are collected in steps of many MiB, so queues and messages are counted."""
        depths = self.admin("list_queues", "messages").split()
        return {"entries": len(depths) + sum(map(int, depths))}


class Kafka(Broker):
    name = "kafka"
    lacks = "delay,priority"

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        self.data = Path(self.environment["SERVER_FOLDER"], "data")
        self.control("stop")
        brief = (
            "log.retention.ms=120000",
            "log.roll.ms=30000",
            "log.retention.check.interval.ms=10000",
        )
        self.control("start", *(word for setting in brief for word in ("--override", setting)))

    def empty(self) -> str:
        return self.url

    def stored(self) -> Mapping[str, float]:
        topics = [path for path in self.data.iterdir() if path.is_dir() and path.name[:2] != "__"]
        size = sum(stores.size_of_files(topic, "*.log") for topic in topics)
        return {"stored (KiB)": size / 1024, "entries": len(topics)}


class Sqs(Broker):
    name = "sqs"
    lacks = "ordered,priority"

    def variables(self) -> Mapping[str, str]:
        given = self.environment.items()
        return {name: text for name, text in given if name.startswith(stores.CLOUD_VARIABLES)}


class Pubsub(Sqs):
    name = "pubsub"
    lacks = "priority"


FOOTPRINTS: Mapping[str, type[Footprint]] = {
    "memory": Footprint,
    "sqlite": Sqlite,
    "redis": Redis,
    "postgres": Postgres,
    "mysql": Mysql,
    "rabbitmq": Rabbitmq,
    "kafka": Kafka,
    "sqs": Sqs,
    "pubsub": Pubsub,
}
