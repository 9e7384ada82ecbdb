"""The programs that are measured."""

import sys

from .model import Driver, Role
from .stores import ROOT

BIN = ROOT / "build/release/bin"
PEERS = ROOT / "build/bench"


def raw(store: str) -> Driver:
    return Driver(f"raw-{store}", Role.RAW, "cpp", (BIN / f"bench_raw_{store}",))


def go(name: str) -> Driver:
    return Driver(name, Role.PEER, "go", (PEERS / "go" / name,))


def node(name: str, language: str = "node") -> Driver:
    command = (PEERS / "runtime/node/bin/node", PEERS / f"node/dist/{name}.js")
    return Driver(name, Role.PEER, language, command)


MAILROOM = Driver("mailroom", Role.OURS, "cpp", (BIN / "bench_mailroom",))
COMMAND = Driver(
    "command",
    Role.OURS,
    "cpp",
    (sys.executable, ROOT / "benchmarks/drivers/command.py", BIN / "mailroom"),
)
SOAK = Driver("soak", Role.OURS, "cpp", (BIN / "bench_soak",))

RAW_SQLITE = raw("sqlite")
RAW_REDIS = raw("redis")
RAW_POSTGRES = raw("postgres")
RAW_MYSQL = raw("mysql")

ASYNQ = go("asynq")
GOQITE = go("goqite")
RIVER = go("river")
WATERMILL = go("watermill")
WATERMILL_FORWARDER = go("watermill-forwarder")
WATERMILL_REDIS = go("watermill-redis")
WATERMILL_SQL = go("watermill-sql")

BULLMQ = node("bullmq")
GRAPHILE_WORKER = node("graphile-worker")
PG_BOSS = node("pg-boss")
PLAINJOB = node("plainjob", "node-sqlite")
