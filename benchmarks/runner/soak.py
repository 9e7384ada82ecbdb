"""A producer and a consumer under sustained load, with a line for each half minute."""

import shutil
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .drivers import SOAK
from .model import Backend
from .report import hardware, number, table_line
from .stores import FILES, SERVERS, Store
from .trials import running

INTERVAL_SECONDS = 30
CATCH_UP_SECONDS = 60
LEAST_SAMPLES = 6
LEAST_FREE_BYTES = 2 * 2**30
RATE_KEPT = 0.9
SIZE_GROWTH = 1.2  # Steady growth would give 1.5.


@dataclass(frozen=True)
class Sample:
    rate: float
    size: int


class Process:
    def __init__(self, stack: ExitStack, directory: Path, *words: str) -> None:
        self.role = words[0]
        self.process = stack.enter_context(running([*SOAK.command, *words], directory))

    def count(self) -> int:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(b"\n")
        return self.answer()

    def finish(self) -> int:
        assert self.process.stdin
        self.process.stdin.close()
        return self.answer()

    def answer(self) -> int:
        assert self.process.stdout
        return int(self.process.stdout.readline() or sys.exit(f"soak: {self.role} ended early"))


def watch(store: Store, producer: Process, consumer: Process, minutes: int) -> Iterator[Sample]:
    print(table_line(["seconds", "handled (/s)", "backlog", "stored (MiB)"]))
    print(table_line(["---"] * 4))
    producer.count()  # It answers once it is connected.
    before, start = consumer.count(), time.monotonic()
    then = start
    for second in range(1, minutes * 60 + 1):
        time.sleep(max(0, start + second - time.monotonic()))
        if min(shutil.disk_usage(path).free for path in (FILES, SERVERS)) < LEAST_FREE_BYTES:
            sys.exit("soak: the disk is nearly full; make room, or give a lower --rate")
        if second % INTERVAL_SECONDS == 0:
            handled, now = consumer.count(), time.monotonic()
            backlog = max(0, producer.count() - handled)
            sample = Sample((handled - before) / (now - then), store.size())
            figures = map(number, (sample.rate, backlog, sample.size / 2**20))
            print(table_line([str(second), *figures]), flush=True)
            before, then = handled, now
            yield sample


def expect_all_handled(producer: Process, consumer: Process) -> int:
    sent = producer.finish()
    deadline = time.monotonic() + CATCH_UP_SECONDS
    while consumer.count() < sent and time.monotonic() < deadline:
        time.sleep(0.1)
    if (handled := consumer.finish()) != sent:
        sys.exit(f"soak: {sent:,} messages were sent, but {handled:,} handled")
    return sent


def verdicts(samples: Sequence[Sample], rate: int | None) -> Iterator[str]:
    if len(samples) < LEAST_SAMPLES:
        yield f"not judged: that takes {LEAST_SAMPLES * INTERVAL_SECONDS // 60} minutes or more"
        return
    third = len(samples) // 3
    first, middle, last = samples[:third], samples[third:-third], samples[-third:]

    def result(met: bool) -> str:
        return "met" if met else "**missed**"

    expected = rate or statistics.median(sample.rate for sample in first)
    kept = statistics.median(sample.rate for sample in last) / expected
    basis = "the given rate" if rate else "the first third's"
    yield (
        f"throughput holds: the last third's median is {kept:.0%} of {basis}; "
        f"target ≥ {RATE_KEPT:.0%}: {result(kept >= RATE_KEPT)}"
    )
    growth = max(sample.size for sample in last) / max(sample.size for sample in middle)
    yield (
        f"the size levels off: the last third's peak is {growth:.0%} of the middle third's; "
        f"target ≤ {SIZE_GROWTH:.0%}: {result(growth <= SIZE_GROWTH)}"
    )


def soak(backend: Backend, minutes: int, rate: int | None) -> None:
    with ExitStack() as stack:
        store = backend.store(stack)
        url, directory = stack.enter_context(store.fresh())
        consumer = Process(stack, directory, "consume", url)
        producer = Process(stack, directory, "produce", url, str(rate or 0))
        print(f"Soak on {backend.name}, {f'at {rate:,} a second' if rate else 'flat out'}.\n")
        samples = list(watch(store, producer, consumer, minutes))
        sent = expect_all_handled(producer, consumer)
    notes = [f"all {sent:,} messages were handled", *verdicts(samples, rate)]
    if store.version:
        notes.append(f"server: {store.version}")
    print("", *(f"- {note}" for note in notes), f"- hardware: {hardware()}", "", sep="\n")
