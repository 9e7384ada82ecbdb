"""What is measured: the drivers, the scenarios of each back end, their rows and their targets."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext

from .model import ROOT, Backend, Driver, Metric, Role, Row, Scenario, Target

BIN = ROOT / "build/release/bin"
PEERS = ROOT / "build/bench"

MAILROOM = Driver("mailroom", Role.OURS, "cpp", (BIN / "bench_mailroom",))
COMMAND = Driver(
    "command",
    Role.OURS,
    "cpp",
    (sys.executable, ROOT / "benchmarks/drivers/command.py", BIN / "mailroom"),
)
RAW_SQLITE = Driver("raw-sqlite", Role.RAW, "cpp", (BIN / "bench_raw_sqlite",))
RIVER = Driver("river", Role.PEER, "go", (PEERS / "go/river",))
GOQITE = Driver("goqite", Role.PEER, "go", (PEERS / "go/goqite",))
WATERMILL = Driver("watermill", Role.PEER, "go", (PEERS / "go/watermill",))
PLAINJOB = Driver("plainjob", Role.PEER, "node", ("node", PEERS / "node/dist/plainjob.js"))

RATE = Metric("/s", lambda run: run.messages / run.seconds, more_is_better=True)
TIME_EACH = Metric("ms", lambda run: run.seconds / run.messages * 1e3)
CPU_EACH = Metric("µs", lambda run: run.cpu_seconds / run.messages * 1e6)
CPU_LOAD = Metric("% of a core", lambda run: run.cpu_seconds / run.seconds * 100)
PEAK_RSS = Metric("MiB", lambda run: run.peak_rss_bytes / 2**20)
P50 = Metric("ms", lambda run: run.p50_ms)
P99 = Metric("ms", lambda run: run.p99_ms)

BACKLOG = 200_000
PACED = 600  # Three seconds at 200 a second.


def ratio_of(least: float) -> Target:
    return Target(f"ratio ≥ {least}", lambda row: row.ratio, lambda ratio: ratio >= least)


def share_of_raw(least: float) -> Target:
    return Target(f"≥ {least:.0%} of raw", lambda row: row.share, lambda share: share >= least)


def under(limit: float) -> Target:
    return Target(f"< {limit}", lambda row: row.ours, lambda ours: ours < limit)


def send(step: str, title: str, counts: Mapping[Driver, int], *targets: Target) -> Scenario:
    return Scenario(step, step, counts, [Row(title, RATE, targets)])


def drain(counts: Mapping[Driver, int], *targets: Target) -> Scenario:
    rows = [
        Row("drain", RATE, targets),
        Row("drain, CPU a message", CPU_EACH),
        Row("drain, peak RSS", PEAK_RSS),
    ]
    return Scenario("drain", "drain", counts, rows, fill="send-bulk")


def latency(step: str, title: str, *drivers: Driver, against: str | None = None) -> Scenario:
    rows = [Row(f"{title}, p50", P50), Row(f"{title}, p99", P99)]
    return Scenario(step, step, dict.fromkeys(drivers, PACED), rows, against=against)


def drain_variant(variant: str, title: str, count: int = BACKLOG) -> Scenario:
    return Scenario(
        f"drain-{variant}",
        "drain",
        {MAILROOM: count},
        [Row(f"drain, {title}", RATE)],
        fill="send-bulk",
        variant=variant,
        against="drain",
    )


# These have no peers, and suit any durable back end.
ALONE = [
    Scenario(
        "idle", "idle", {MAILROOM: 100}, [Row("idle with 100 listeners", CPU_LOAD, [under(1)])]
    ),
    Scenario(
        "drain-100k",
        "drain",
        {MAILROOM: 100_000},
        [Row("drain 100,000", RATE), Row("drain 100,000, peak RSS", PEAK_RSS)],
        fill="send-bulk",
    ),
    Scenario(
        "drain-1m",
        "drain",
        {MAILROOM: 1_000_000},
        [
            Row("drain 1,000,000", RATE, [ratio_of(1)]),
            Row("drain 1,000,000, peak RSS", PEAK_RSS, [under(64)]),
        ],
        fill="send-bulk",
        against="drain-100k",
    ),
    drain_variant("typed", "typed handler"),
    drain_variant("keyed", "1,000 keys"),
    drain_variant("ordered", "1,000 keys, ordered"),
    drain_variant("groups", "three groups"),
    drain_variant("failing", "10% failing once"),
    drain_variant("large", "64 KiB payloads", 2_000),
    drain_variant("concurrent", "concurrency 16"),
    Scenario(
        "drain-singles",
        "drain",
        {MAILROOM: 10_000},
        [Row("drain, sent one at a time", RATE)],
        fill="send-1",
        against="drain",
    ),
    latency("latency-apart", "latency across two processes", MAILROOM, against="latency"),
    Scenario(
        "cli-lines",
        "send-bulk",
        {COMMAND: BACKLOG},
        [Row("`send --lines`", RATE)],
        against="send-bulk",
    ),
    Scenario(
        "cli-listen",
        "drain",
        {COMMAND: BACKLOG},
        [Row("`listen --group`", RATE)],
        fill="send-bulk",
        against="drain",
    ),
    Scenario("cli-work", "work", {COMMAND: 1_000}, [Row("`work -- true`", RATE)], fill="send-bulk"),
    Scenario("cli-send", "send-1", {COMMAND: 30}, [Row("one `send` process", TIME_EACH)]),
]

SQLITE = Backend(
    "sqlite",
    lambda directory: nullcontext(f"sqlite:{directory}/bench.db"),
    [
        drain(
            {
                MAILROOM: BACKLOG,
                RAW_SQLITE: BACKLOG,
                RIVER: 60_000,
                GOQITE: 20_000,
                PLAINJOB: 5_000,
            },
            ratio_of(2),
            share_of_raw(0.5),
        ),
        send(
            "send-bulk",
            "bulk send",
            {
                MAILROOM: BACKLOG,
                RAW_SQLITE: BACKLOG,
                RIVER: 100_000,
                GOQITE: 20_000,
                PLAINJOB: BACKLOG,
            },
            ratio_of(2),
        ),
        send(
            "send-32",
            "32 senders, one at a time",
            {MAILROOM: 32_000, RAW_SQLITE: 32_000, RIVER: 3_200, GOQITE: 3_200, PLAINJOB: 6_400},
            ratio_of(2),
        ),
        send(
            "send-1",
            "1 sender, one at a time",
            dict.fromkeys([MAILROOM, RAW_SQLITE, RIVER, GOQITE, PLAINJOB], 3_000),
        ),
        latency("latency", "latency at 200/s", MAILROOM, RIVER, GOQITE, PLAINJOB),
        *ALONE,
    ],
)

MEMORY = Backend(
    "memory",
    lambda _: nullcontext("memory:"),
    [send("flow", "bulk send to handled", {MAILROOM: BACKLOG, WATERMILL: BACKLOG}, ratio_of(5))],
)

BACKENDS = [SQLITE, MEMORY]
