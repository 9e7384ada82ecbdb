"""The programs that are measured."""

import sys
from dataclasses import replace

from .model import Driver, Role
from .stores import BIN, ROOT

PEERS = ROOT / "build/bench"
DRIVERS = ROOT / "benchmarks/drivers"


def raw(store: str) -> Driver:
    return Driver(f"raw-{store}", Role.RAW, "cpp", (BIN / f"bench_raw_{store}",))


def go(name: str, role: Role = Role.PEER) -> Driver:
    return Driver(name, role, "go", (PEERS / "go" / name,))


def java(name: str) -> Driver:
    return Driver(name, Role.PEER, "java", ("java", "-jar", PEERS / "java/app.jar", name))


def node(name: str, language: str = "node") -> Driver:
    command = (PEERS / "runtime/node/bin/node", PEERS / f"node/dist/{name}.js")
    return Driver(name, Role.PEER, language, command)


def python(name: str) -> Driver:
    path = f"PYTHONPATH={DRIVERS}:{ROOT}/benchmarks/peers/python"
    command = ("env", path, PEERS / "python-peers/bin/python", "-B", "-m", f"{name}_peer")
    return Driver(name, Role.PEER, "python", command)


MAILROOM = Driver("mailroom", Role.OURS, "cpp", (BIN / "bench_mailroom",))
CALLS = Driver("mailroom", Role.OURS, "cpp", (BIN / "bench_calls",))
COMMAND = Driver(
    "command",
    Role.OURS,
    "cpp",
    (sys.executable, "-B", DRIVERS / "command.py", BIN / "mailroom"),
)
INTAKE = replace(COMMAND, language="cpp-wrk")
SOAK = Driver("soak", Role.OURS, "cpp", (BIN / "bench_soak",))
GROWTH = Driver("growth", Role.OURS, "cpp", (BIN / "bench_growth",))

RAW_SQLITE = raw("sqlite")
RAW_REDIS = raw("redis")
RAW_POSTGRES = raw("postgres")
RAW_MYSQL = raw("mysql")
RAW_AMQP = raw("amqp")
RAW_KAFKA = raw("kafka")
RAW_SQS = go("raw-sqs", Role.RAW)
RAW_PUBSUB = go("raw-pubsub", Role.RAW)

ASYNQ = go("asynq")
AWS_SDK = go("aws-sdk-go")
GOQITE = go("goqite")
REDIS_RATE = go("redis-rate")
RIVER = go("river")
WATERMILL = go("watermill")
WATERMILL_AMQP = go("watermill-amqp")
WATERMILL_FORWARDER = go("watermill-forwarder")
WATERMILL_KAFKA = go("watermill-kafka")
WATERMILL_REDIS = go("watermill-redis")
WATERMILL_SQL = go("watermill-sql")

SPRING_AMQP = java("spring-amqp")
SPRING_CACHE = java("spring-cache")
SPRING_KAFKA = java("spring-kafka")

AMQPLIB = node("amqplib")
BULLMQ = node("bullmq")
BULLMQ_WAIT = node("bullmq-wait")
GRAPHILE_WORKER = node("graphile-worker")
PG_BOSS = node("pg-boss")
PLAINJOB = node("plainjob", "node-sqlite")
RATE_LIMITER_FLEXIBLE = node("rate-limiter-flexible")

CELERY = python("celery")
DRAMATIQ = python("dramatiq")
