"""The driver for the mailroom command: command.py MAILROOM STEP URL COUNT."""

import json
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import harness
from harness import PROCESSES, Result, drain_by, payload, running, timed

GROUP = ("--group", "bench")
HERE = Path(__file__).parent
STREAM_WORKER = (sys.executable, "-B", str(HERE / "stream_worker.py"))
CONNECTIONS = 64


@dataclass(frozen=True)
class Command:
    program: str
    url: str

    def line(self, name: str, *words: str) -> list[str]:
        return [self.program, *name.split(), "--url", self.url, *words]

    def run(self, name: str, *words: str, stdin: IO[bytes] | None = None) -> bytes:
        # A file, because reading a pipe would compete with the command for the CPU.
        with tempfile.TemporaryFile() as output:
            subprocess.run(self.line(name, *words), stdin=stdin, stdout=output, check=True)
            output.seek(0)
            return output.read()

    def unfinished(self) -> int:
        destination = json.loads(self.run("status", "--json"))["destinations"][0]
        group = destination["groups"][0]
        return int(destination["dead"] + group["ready"] + group["in_flight"] + group["waiting"])

    def expect_unfinished(self, expected: int) -> None:
        if (found := self.unfinished()) != expected:
            sys.exit(f"the store holds {found} unfinished messages, not {expected}")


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


def work_stream(command: Command, count: int, in_flight: int) -> Result:
    pool = ("--stream", "--concurrency", str(PROCESSES), "--in-flight", str(in_flight))
    line = command.line("work", "bench", *GROUP, *pool, "--", *STREAM_WORKER)
    return drain_by([line], count, command.unfinished)


def repeat(count: int, run: Callable[[int], bytes], expected: Callable[[int], str]) -> Result:
    printed: list[bytes] = []
    result = timed(lambda: printed.extend(map(run, range(count))))
    for number, output in enumerate(printed):
        if expected(number) not in output.decode():
            sys.exit(f"the command printed {output!r}, which lacks {expected(number)!r}")
    return result


def limit(command: Command, count: int) -> Result:
    """Only the store can count down from one process to the next."""
    words = ("limit", "bench", "ada", "--rate", f"{count}/1h")
    return repeat(count, lambda _: command.run(*words), lambda n: f"remaining={count - n - 1} ")


def cache_get(command: Command, count: int) -> Result:
    command.run("cache put", "bench", "ada", payload(0))
    return repeat(count, lambda _: command.run("cache get", "bench", "ada"), lambda _: payload(0))


def lock(command: Command, count: int) -> Result:
    return timed(lambda: [command.run("lock", "bench", "--", "true") for _ in range(count)])


def request(command: Command, count: int) -> Result:
    def ask(number: int) -> bytes:
        return command.run("request", "bench", payload(number))

    command.run("declare", "bench", *GROUP)
    with running(command.line("work", "bench", *GROUP, "--stream", "--", *STREAM_WORKER, "reply")):
        ask(0)  # Waits for the worker to start.
        return repeat(count, ask, payload)


def free_address() -> tuple[str, int]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        return host, port


def accepts(address: tuple[str, int]) -> bool:
    with socket.socket() as client:
        return client.connect_ex(address) == 0


def post(command: Command, seconds: int) -> Result:
    """wrk runs for a time, so here the count is of seconds."""
    (host, port), token = free_address(), secrets.token_hex()
    topology = {
        "settings": {
            "mailroom.http.address": f"{host}:{port}",
            "mailroom.http.intake-token": token,
        },
        "components": {"intake": {"http": "/bench", "to": "bench"}},
    }
    Path("intake.yaml").write_text(json.dumps(topology))
    load = ("-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-s", str(HERE / "post.lua"))
    posts = ("-H", f"Authorization: Bearer {token}", f"http://{host}:{port}/bench", payload(0))
    command.run("declare", "bench", *GROUP)
    with running(command.line("run", "intake.yaml")) as wait_until:
        wait_until(lambda: accepts((host, port)))
        totals = json.loads(subprocess.check_output(["wrk", *load, *posts]).splitlines()[-1])
    # When wrk stops, each connection may have a request under way.
    stored = command.unfinished()
    if totals["failed"] or not 0 <= stored - totals["answered"] <= CONNECTIONS:
        sys.exit(f"wrk counts {totals}, and the store holds {stored} messages")
    return {"messages": totals["answered"], "seconds": totals["seconds"]}


STEPS: dict[str, Callable[[Command, int], Result]] = {
    "send-bulk": send_lines,
    "send-1": send_processes,
    "drain": listen,
    "work": work,
    "work-stream": partial(work_stream, in_flight=1),
    "work-stream-64": partial(work_stream, in_flight=64),
    "limit": limit,
    "cache-get": cache_get,
    "lock": lock,
    "request": request,
    "http-64": post,
}


def main(program: str, *words: str) -> None:
    def at_url(step: Callable[[Command, int], Result]) -> Callable[[str, int], Result]:
        return lambda url, count: step(Command(program, url), count)

    version = subprocess.check_output([program, "--version"], text=True).split()[-1]
    harness.main(words, {name: at_url(step) for name, step in STEPS.items()}, version)


if __name__ == "__main__":
    main(*sys.argv[1:])
