"""What the Python drivers share: the protocol of benchmarks/README.md, payloads and measuring."""

import json
import mmap
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

FIRST_ID = 1_000_000_000
PROCESSES = 2  # In each pool of workers.

# A byte a message, which the worker that handles it sets. Each trial has a directory of its own.
TICKS = Path("ticks")

Result = dict[str, float]


def payload(number: int) -> str:
    return f'{{"id":{FIRST_ID + number},"note":"'.ljust(198, "x") + '"}'


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(work: Callable[[], object]) -> Result:
    cpu, start = cpu_seconds(), time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds() - cpu}


@contextmanager
def running(*commands: Sequence[str]) -> Iterator[Callable[[Callable[[], bool]], None]]:
    """Yields a function that waits for a condition, for as long as all the commands run."""

    def wait_until(holds: Callable[[], bool]) -> None:
        while not holds():
            if any(process.poll() is not None for process in processes):
                sys.exit("a process ended early")
            time.sleep(0.002)

    with ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(stack.enter_context(subprocess.Popen(command, stdout=sys.stderr)))
            stack.callback(processes[-1].terminate)
        yield wait_until


def open_ticks() -> mmap.mmap:
    with TICKS.open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def drain_by(
    commands: Sequence[Sequence[str]], count: int, unfinished: Callable[[], int]
) -> Result:
    """The clock starts at the first message, since a peer can take seconds to import."""
    if (found := unfinished()) != count:
        sys.exit(f"the store holds {found} messages, not {count}")
    TICKS.write_bytes(bytes(count))
    ticks = open_ticks()
    with running(*commands) as wait_until:
        wait_until(lambda: ticks.find(b"\1") >= 0)
        start = time.perf_counter()
        wait_until(lambda: ticks.find(b"\0") < 0 and unfinished() == 0)
        return {"seconds": time.perf_counter() - start}


def main(
    words: Sequence[str], steps: Mapping[str, Callable[[str, int], Result]], version: str
) -> None:
    """Runs the step that the words name and prints its result."""
    if len(words) != 3 or words[0] not in steps:
        sys.exit(f"usage: DRIVER {'|'.join(steps)} URL COUNT")
    step, url, count = words
    print(json.dumps({"messages": int(count), **steps[step](url, int(count)), "version": version}))
