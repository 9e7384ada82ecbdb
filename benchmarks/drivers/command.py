"""The driver for the mailroom command: command.py MAILROOM STEP URL COUNT."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

GROUP = ("--group", "bench")
FIRST_ID = 1_000_000_000

Result = dict[str, float]


@dataclass(frozen=True)
class Command:
    program: str
    url: str

    def run(self, name: str, *words: str, stdin: IO[bytes] | None = None) -> bytes:
        # A file, because reading a pipe would compete with the command for the CPU.
        with tempfile.TemporaryFile() as output:
            line = [self.program, name, "--url", self.url, *words]
            subprocess.run(line, stdin=stdin, stdout=output, check=True)
            output.seek(0)
            return output.read()

    def expect_unfinished(self, expected: int) -> None:
        destination = json.loads(self.run("status", "--json"))["destinations"][0]
        group = destination["groups"][0]
        found = destination["dead"] + group["ready"] + group["in_flight"] + group["waiting"]
        if found != expected:
            sys.exit(f"the store holds {found} unfinished messages, not {expected}")


def payload(number: int) -> str:
    return f'{{"id":{FIRST_ID + number},"note":"'.ljust(198, "x") + '"}'


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(work: Callable[[], object]) -> Result:
    cpu, start = cpu_seconds(), time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds() - cpu}


def send_lines(command: Command, count: int) -> Result:
    command.run("declare", "bench", *GROUP)
    with tempfile.TemporaryFile() as lines:
        lines.writelines(f"{payload(number)}\n".encode() for number in range(count))
        lines.seek(0)
        result = timed(lambda: command.run("send", "bench", "--lines", stdin=lines))
    command.expect_unfinished(count)
    return result


def send_processes(command: Command, count: int) -> Result:
    command.run("declare", "bench", *GROUP)
    result = timed(lambda: [command.run("send", "bench", payload(n)) for n in range(count)])
    command.expect_unfinished(count)
    return result


def listen(command: Command, count: int) -> Result:
    printed: list[bytes] = []
    words = ("listen", "bench", *GROUP, "--count", str(count))
    result = timed(lambda: printed.append(command.run(*words)))
    if sorted(printed[0].decode().splitlines()) != [payload(n) for n in range(count)]:
        sys.exit("listen did not print each message once")
    command.expect_unfinished(0)
    return result


def work(command: Command, count: int) -> Result:
    command.expect_unfinished(count)
    result = timed(lambda: command.run("work", "bench", *GROUP, "--idle", "20ms", "--", "true"))
    command.expect_unfinished(0)
    return result


STEPS = {"send-bulk": send_lines, "send-1": send_processes, "drain": listen, "work": work}


def main() -> None:
    if len(sys.argv) != 5 or sys.argv[2] not in STEPS:
        sys.exit(f"usage: command.py MAILROOM {'|'.join(STEPS)} URL COUNT")
    program, step, url, count = sys.argv[1:]
    result = STEPS[step](Command(program, url), int(count))
    version = subprocess.check_output([program, "--version"], text=True).split()[-1]
    print(json.dumps({"messages": int(count), **result, "version": version}))


if __name__ == "__main__":
    main()
