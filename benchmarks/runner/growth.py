"""Runs large jobs, and a tenth of each. It fails if their cost grows faster than the job."""

import os
import select
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .drivers import GROWTH
from .footprints import FOOTPRINTS, Footprint
from .report import hardware, number, table_line
from .stores import Server
from .trials import running

PHASE_TIMEOUT_SECONDS = 600
COLUMNS = ["back end", "job", "phase", "wall (s)", "CPU (s)", "peak (MiB)", "threads", "result"]

# What ten times the job may cost, as a factor and then an amount for noise.
IN_PROPORTION = 20
CONSTANT = 3
CPU_NOISE_SECONDS = 0.3
MEMORY_NOISE_MIB = 48


@dataclass(frozen=True)
class Job:
    count: int
    constant_phases: Sequence[str] = ("fresh",)
    holds_each: bool = False  # Whether the process may keep something for each of `count`.


JOBS = {
    "destinations": Job(1_000, holds_each=True),
    "keys": Job(100_000),
    "ordered-keys": Job(100_000),
    "retries": Job(1_000_000, ("fresh", "idle")),
    "ordered-retries": Job(100_000, ("fresh", "idle")),
}


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak: float
    threads: int


def cpu_of_tree(pid: int) -> float:
    """A process's, and its descendants', living or not."""
    with suppress(FileNotFoundError, ProcessLookupError):
        own = Path("/proc", str(pid))
        ticks = (own / "stat").read_text().rpartition(")")[2].split()[11:15]
        children = (own / f"task/{pid}/children").read_text().split()
        seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return seconds + sum(cpu_of_tree(int(child)) for child in children)
    return 0


def measure(store: Footprint, job: str, count: int) -> Mapping[str, Cost]:
    costs: dict[str, Cost] = {}
    with ExitStack() as stack:
        url, directory = stack.enter_context(store.fresh())
        flags = [f"--url={url}", f"--growth.job={job}", f"--growth.count={count}"]
        flags += ["--mailroom.messaging.timeout=30s", "--mailroom.log.level=warn"]
        started = running([*GROWTH.command, *flags], directory, variables=store.variables())
        driver = stack.enter_context(started)
        assert driver.stdin and driver.stdout
        pids = [driver.pid, *([int(store.control("pid"))] if isinstance(store, Server) else [])]
        own = Path("/proc", str(driver.pid))
        while True:
            began, used = time.monotonic(), sum(map(cpu_of_tree, pids))
            driver.stdin.write(b"\n" if costs else b"")
            if not select.select([driver.stdout], [], [], PHASE_TIMEOUT_SECONDS)[0]:
                sys.exit(f"growth: {job} of {count:,} stalled after {', '.join(costs)}")
            if not (phase := driver.stdout.readline().decode().strip()):
                break
            status = dict(line.split(":", 1) for line in (own / "status").read_text().splitlines())
            costs[phase] = Cost(
                wall=time.monotonic() - began,
                cpu=sum(map(cpu_of_tree, pids)) - used,
                peak=int(status["VmHWM"].split()[0]) / 1024,
                threads=int(status["Threads"]),
            )
        if driver.wait() != 0:
            sys.exit(f"growth: {job} of {count:,} failed after {', '.join(costs)}")
    del costs["connect"]
    return costs


def misses(backend: str, job: Job, phase: str, small: Cost, large: Cost) -> Iterator[str]:
    factor = CONSTANT if phase in job.constant_phases else IN_PROPORTION
    if large.cpu > small.cpu * factor + CPU_NOISE_SECONDS:
        yield "**CPU**"
    factor = IN_PROPORTION if job.holds_each or backend == "memory" else 1
    if large.peak > small.peak * factor + MEMORY_NOISE_MIB:
        yield "**memory**"


def growth(backends: Sequence[str], jobs: Sequence[str], divisor: int) -> bool:
    """Whether every target was met."""
    print(table_line(COLUMNS), table_line(["---"] * len(COLUMNS)), sep="\n")
    met = True
    for backend in backends:
        with ExitStack() as stack:
            store = FOOTPRINTS[backend](stack)
            for name in jobs:
                if name.startswith("ordered") and "ordered" in store.lacks:
                    continue
                count = max(10, JOBS[name].count // divisor)
                tenth, whole = (measure(store, name, size) for size in (count // 10, count))
                for phase, large in whole.items():
                    pairs = zip(vars(tenth[phase]).values(), vars(large).values(), strict=True)
                    figures = [f"{number(one)} → {number(other)}" for one, other in pairs]
                    missed = ", ".join(misses(backend, JOBS[name], phase, tenth[phase], large))
                    row = [backend, f"{count:,} {name}", phase, *figures, missed or "met"]
                    print(table_line(row), flush=True)
                    met = met and not missed
    print(f"\n- hardware: {hardware()}")
    return met
