"""Sustained load with every feature in use. It fails unless all that is held stays flat."""

import json
import shutil
import statistics
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from .drivers import SOAK
from .footprints import FOOTPRINTS, Footprint
from .report import hardware, number, table_line
from .stores import FILES, SERVERS
from .trials import running

INTERVAL_SECONDS = 30
CATCH_UP_SECONDS = 60
LEAST_SAMPLES = 12
LEAST_FREE_BYTES = 2 * 2**30
RATE = "handled (/s)"
RATE_KEPT = 0.9
MOST_TIMEOUTS = 0.01

SETTINGS = {
    "application.name": "bench",
    # Whatever has a bound reaches it within the first third.
    "messaging.retention.time": "30s",
    "messaging.inbox.ttl": "30s",
    "cache.ttl": "30s",
    "cache.max-local-size": "16KiB",
    "session.timeout": "30s",
    "session.absolute-timeout": "60s",
    "db.pool-size": "2",
    # A busy machine must not end the run.
    "messaging.timeout": "30s",
}

Sample = Mapping[str, float]


@dataclass(frozen=True)
class Allowance:
    """How far a figure's low point may rise from the middle third to the last."""

    share: float
    amount: float


ALLOWANCES = {
    "heap (KiB)": Allowance(0.02, 64),
    "resident (KiB)": Allowance(0.1, 0),
    "descriptors": Allowance(0, 4),
    "threads": Allowance(0, 4),
    "stored (KiB)": Allowance(0.2, 0),
    "entries": Allowance(0.05, 30),
}


class Process:
    def __init__(self, stack: ExitStack, store: Footprint, flags: Sequence[str]) -> None:
        self.log = stack.enter_context(TemporaryFile("w+", errors="replace", dir=FILES))  # noqa: SIM115
        command = [*SOAK.command, *flags]
        started = running(command, store.directory, self.log, store.variables())
        self.process = stack.enter_context(started)

    def ask(self, line: str = "") -> Sample:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(f"{line}\n".encode())
        if not (answer := self.process.stdout.readline()):
            self.log.seek(0)
            sys.exit(f"soak: a process ended early\n{self.log.read()[-2000:]}")
        own = Path("/proc", str(self.process.pid))
        status = dict(line.split(":", 1) for line in (own / "status").read_text().splitlines())
        return {
            **json.loads(answer),
            "resident": int(status["RssAnon"].split()[0]),
            "threads": int(status["Threads"]),
            "descriptors": len(list((own / "fd").iterdir())),
        }


def ask_all(processes: Sequence[Process], line: str = "") -> Sample:
    answers = [process.ask(line) for process in processes]
    return {name: sum(answer[name] for answer in answers) for name in answers[0]}


def start(stack: ExitStack, store: Footprint, rate: int | None) -> Sequence[Process]:
    url, _ = stack.enter_context(store.fresh())
    # Apps of one process share a memory broker by its name.
    shared = "memory:soak" if url == "memory:" else url
    urls = {"messaging.url": shared, "kv.url": shared, "db.url": shared}
    settings = {**SETTINGS, **urls, **dict.fromkeys(store.left_to_sqlite, "sqlite:state.db")}
    if not rate:  # This holds the producer to the consumer's rate.
        settings["messaging.destinations.bench.max-backlog"] = "1000000"
    flags = [f"--mailroom.{name}={value}" for name, value in settings.items()]
    flags += [f"--soak.without={store.lacks}"] if store.lacks else []
    consumer, producer = ["--soak.consume=true"], [f"--soak.rate={rate or 0}"]
    roles = [consumer + producer] if url == "memory:" else [consumer, producer]
    return [Process(stack, store, flags + role) for role in roles]


def watch(store: Footprint, processes: Sequence[Process], minutes: int) -> Iterator[Sample]:
    before, began = ask_all(processes), time.monotonic()
    then = began
    for second in range(1, minutes * 60 + 1):
        time.sleep(max(0, began + second - time.monotonic()))
        if min(shutil.disk_usage(path).free for path in (FILES, SERVERS)) < LEAST_FREE_BYTES:
            sys.exit("soak: the disk is nearly full; make room, or give a lower --rate")
        if second % INTERVAL_SECONDS != 0:
            continue
        total, now = ask_all(processes), time.monotonic()
        sample = {
            "seconds": second,
            RATE: (total["handled"] - before["handled"]) / (now - then),
            "backlog": max(0, total["sent"] - total["handled"]),
            "heap (KiB)": total["heap"] / 1024,
            "resident (KiB)": total["resident"],
            "descriptors": total["descriptors"],
            "threads": total["threads"],
            **store.stored(),
        }
        if second == INTERVAL_SECONDS:
            print(table_line(list(sample)), table_line(["---"] * len(sample)), sep="\n")
        print(table_line([f"{figure:,.0f}" for figure in sample.values()]), flush=True)
        before, then = total, now
        yield sample


def judge_totals(processes: Sequence[Process]) -> Iterator[tuple[str, bool]]:
    total = ask_all(processes, "stop sending")
    deadline = time.monotonic() + CATCH_UP_SECONDS
    while total["handled"] < total["sent"] and time.monotonic() < deadline:
        time.sleep(0.1)
        total = ask_all(processes)
    sent, handled, calls, late = (total[name] for name in ("sent", "handled", "calls", "timeouts"))
    yield f"{handled:,} of {sent:,} messages were handled", handled == sent
    yield f"{late:,} of {calls:,} uses of features timed out", late <= calls * MOST_TIMEOUTS


def judge_trends(samples: Sequence[Sample], rate: int | None) -> Iterator[tuple[str, bool]]:
    third = len(samples) // 3
    first, middle, last = samples[:third], samples[third:-third], samples[-third:]
    expected = rate or statistics.median(sample[RATE] for sample in first)
    kept = statistics.median(sample[RATE] for sample in last) / expected
    basis = "the given rate" if rate else "the first third's"
    yield f"the last third's median rate is {kept:.0%} of {basis}", kept >= RATE_KEPT
    # A leak lifts the low points, which work in progress does not.
    for name, allowed in ALLOWANCES.items():
        if name in samples[0]:
            earlier, later = (min(sample[name] for sample in part) for part in (middle, last))
            most = earlier * (1 + allowed.share) + allowed.amount
            yield (
                f"{name}: {earlier:,.0f}, then {later:,.0f}; at most {number(most)}",
                later <= most,
            )


def soak(backend: str, minutes: int, rate: int | None) -> bool:
    """Whether every target was met."""
    with ExitStack() as stack:
        store = FOOTPRINTS[backend](stack)
        processes = start(stack, store, rate)
        print(f"Soak on {backend}, {f'at {rate:,} a second' if rate else 'flat out'}.\n")
        samples = list(watch(store, processes, minutes))
        verdicts = list(judge_totals(processes))
    print()
    if len(samples) >= LEAST_SAMPLES:
        verdicts += judge_trends(samples, rate)
    else:
        print(f"- trends are not judged under {LEAST_SAMPLES * INTERVAL_SECONDS // 60} minutes")
    for text, met in verdicts:
        print(f"- {text}: {'met' if met else '**missed**'}")
    print(f"- server: {store.version or 'none'}\n- hardware: {hardware()}\n")
    return all(met for _, met in verdicts)
