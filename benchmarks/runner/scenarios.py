"""The metrics, the targets and the scenarios from which plan.py makes each back end's list."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from .drivers import COMMAND, MAILROOM
from .model import Driver, Figures, Metric, Role, Row, Scenario, Target

RATE = Metric("/s", lambda run: run.messages / run.seconds, more_is_better=True)
TIME_EACH = Metric("ms", lambda run: run.seconds / run.messages * 1e3)
CPU_EACH = Metric("µs", lambda run: run.cpu_seconds / run.messages * 1e6)
CPU_LOAD = Metric("% of a core", lambda run: run.cpu_seconds / run.seconds * 100)
PEAK_RSS = Metric("MiB", lambda run: run.peak_rss_bytes / 2**20)
P50 = Metric("ms", lambda run: run.p50_ms)
P99 = Metric("ms", lambda run: run.p99_ms)
REQUESTS_EACH = Metric("requests", lambda run: run.requests / run.messages)

PACED = 600  # Three seconds at 200 a second.


def ratio_of(least: float) -> Target:
    return Target(f"ratio ≥ {least:.2g}", lambda row: row.ratio, lambda ratio: ratio >= least)


def share_of_raw(least: float) -> Target:
    return Target(f"≥ {least:.0%} of raw", lambda row: row.share, lambda share: share >= least)


def under(limit: float) -> Target:
    return Target(f"< {limit}", lambda row: row.ours, lambda ours: ours < limit)


def at_most(limit: float) -> Target:
    return Target(f"≤ {limit}", lambda row: row.ours, lambda ours: ours <= limit)


def ratio_or_limit(least: float, share: float) -> Target:
    """For a server that may itself be the limit. A peer that beats the raw driver is the limit."""

    def reached(row: Figures) -> float | None:
        if row.ratio is None or row.ratio >= least:
            return row.ratio and row.ratio / least
        return row.share and min(row.share, row.ratio) / share

    return Target(f"ratio ≥ {least}, or ≥ {share:.0%} of raw", reached, lambda found: found >= 1)


def part_of(parts: int, peer: Driver) -> Target:
    def ratio(row: Figures) -> float | None:
        return row.rivals[peer.name] / row.ours if row.ours and peer.name in row.rivals else None

    return Target(f"≤ 1/{parts} of {peer.name}", ratio, lambda found: found >= parts)


def times(least: float, peer: Driver) -> Target:
    def ratio(row: Figures) -> float | None:
        return row.ours / row.rivals[peer.name] if row.ours and peer.name in row.rivals else None

    return Target(f"≥ {least}x {peer.name}", ratio, lambda found: found >= least)


def within(margin: float) -> Target:
    def excess(row: Figures) -> float | None:
        return row.ours - min(row.rivals.values()) if row.ours and row.rivals else None

    return Target(f"≤ best + {margin}", excess, lambda found: found <= margin)


def send(step: str, title: str, counts: Mapping[Driver, int], *targets: Target) -> Scenario:
    return Scenario(step, step, counts, [Row(title, RATE, targets)])


def drain(
    counts: Mapping[Driver, int],
    rate: Sequence[Target],
    cpu: Sequence[Target] = (),
    memory: Sequence[Target] = (),
) -> Scenario:
    rows = [
        Row("drain", RATE, rate),
        Row("drain, CPU a message", CPU_EACH, cpu, best_by=RATE),
        Row("drain, peak RSS", PEAK_RSS, memory, best_by=RATE),
    ]
    return Scenario("drain", "drain", counts, rows, fill="send-bulk")


def percentiles(title: str, *targets: Target) -> list[Row]:
    return [Row(f"{title}, p50", P50, targets), Row(f"{title}, p99", P99, targets)]


def latency(drivers: Sequence[Driver], *targets: Target) -> Scenario:
    rows = percentiles("latency at 200/s in one process", *targets)
    return Scenario("latency", "latency", dict.fromkeys(drivers, PACED), rows)


def drain_variant(variant: str, title: str, count: int, *targets: Target) -> Scenario:
    return Scenario(
        f"drain-{variant}",
        "drain",
        {MAILROOM: count},
        [Row(f"drain, {title}", RATE, targets)],
        fill="send-bulk",
        variant=variant,
        against="drain",
    )


def variants(count: int) -> list[Scenario]:
    """mailroom alone, on any durable back end, to show any cliff."""
    return [
        drain_variant("typed", "typed handler", count),
        drain_variant("keyed", "1,000 keys", count),
        drain_variant("ordered", "1,000 keys, ordered", 100_000),
        drain_variant("groups", "three groups", count),
        drain_variant("failing", "10% failing once", count),
        drain_variant("large", "64 KiB payloads", 2_000),
        Scenario(
            "drain-4",
            "drain-4",
            {MAILROOM: count},
            [Row("drain, four processes", RATE)],
            fill="send-bulk",
            against="drain",
        ),
        Scenario(
            "latency-apart",
            "latency-apart",
            {MAILROOM: PACED},
            percentiles("latency across two processes"),
            against="latency",
        ),
        Scenario(
            "cli-lines",
            "send-bulk",
            {COMMAND: count},
            [Row("`send --lines`", RATE)],
            against="send-bulk",
        ),
        Scenario(
            "cli-listen",
            "drain",
            {COMMAND: count},
            [Row("`listen --group`", RATE)],
            fill="send-bulk",
            against="drain",
        ),
        Scenario(
            "cli-work", "work", {COMMAND: 1_000}, [Row("`work -- true`", RATE)], fill="send-bulk"
        ),
        Scenario("cli-send", "send-1", {COMMAND: 30}, [Row("one `send` process", TIME_EACH)]),
    ]


def watched(count: int) -> list[Scenario]:
    """A backlog long enough that the first look at the broker is not most of the cost."""
    plain = Row(f"drain {count:,}, with no port open", RATE)
    served = Row("drain with metrics scraped and a console open", RATE, [ratio_of(0.95)])
    return [
        Scenario("drain-unwatched", "drain", {MAILROOM: count}, [plain], fill="send-bulk"),
        Scenario(
            "drain-watched",
            "drain-watched",
            {MAILROOM: count},
            [served],
            fill="send-bulk",
            against="drain-unwatched",
        ),
    ]


def inbox(generated_ids: int, random_ids: int, transactions: int) -> list[Scenario]:
    """The ids that mailroom makes for a bulk share rows of the inbox, and random ones do not."""
    third = ratio_of(1 / 3)
    return [
        drain_variant("deduplicated", "deduplicated, generated ids", generated_ids, third),
        drain_variant("random-ids", "deduplicated, random ids", random_ids, third),
        drain_variant("transaction", "deduplicated, a transaction each, 16 workers", transactions),
    ]


@dataclass(frozen=True)
class Counts:
    """How many messages a driver gets in each step."""

    drain: int
    bulk: int
    send_32: int
    send_1: int


def on_server(drivers: Mapping[Driver, Counts], *throughput: Target) -> list[Scenario]:
    """What every server back end is held to. `throughput` adds targets for drain and bulk send."""

    def counts(step: Callable[[Counts], int]) -> dict[Driver, int]:
        return {driver: step(own) for driver, own in drivers.items()}

    rates = [ratio_of(2), *throughput]
    queues = [driver for driver in drivers if driver.role is not Role.RAW]
    return [
        drain(counts(lambda own: own.drain), rates, cpu=[ratio_of(2)], memory=[ratio_of(4)]),
        send("send-bulk", "bulk send", counts(lambda own: own.bulk), *rates),
        send("send-32", "32 senders, one at a time", counts(lambda own: own.send_32), ratio_of(2)),
        replace(send("send-1", "1 sender, one at a time", counts(lambda own: own.send_1)), runs=3),
        replace(latency(queues, within(0.3)), runs=3),
        *(replace(scenario, runs=1) for scenario in variants(drivers[MAILROOM].drain)),
    ]


def on_broker(counts: Mapping[Driver, int], spring: Driver) -> list[Scenario]:
    """What RabbitMQ and Kafka are held to."""
    rate = ratio_or_limit(2, 0.9)
    drained = drain(counts, [rate], cpu=[ratio_of(2)], memory=[part_of(10, spring)])
    sent = [Row("bulk send", RATE, [rate]), Row("bulk send, CPU a message", CPU_EACH, best_by=RATE)]
    return [
        replace(drained, fill="fill", runs=3),
        Scenario("send-bulk", "send-bulk", counts, sent, runs=3),
        replace(latency([driver for driver in counts if driver.role is not Role.RAW]), runs=1),
    ]


def on_cloud(
    drains: Mapping[Driver, int], flow: int, requests: float, rate: Target
) -> list[Scenario]:
    """What the clouds' emulators are held to, behind the proxy."""
    paid = Row("bulk send to acknowledged, a message", REQUESTS_EACH, [at_most(requests)])
    drained = [
        Row("drain with 20 ms added", RATE, [rate]),
        Row("drain, CPU a message", CPU_EACH, best_by=RATE),
    ]
    return [
        Scenario("requests", "flow", {MAILROOM: flow}, [paid], runs=1),
        Scenario("drain", "drain", drains, drained, fill="fill", runs=3),
    ]
