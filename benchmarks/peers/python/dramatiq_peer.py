"""The driver for Dramatiq, and the module that its workers import."""

import json
import os
import platform
import sys
from functools import cache
from importlib.metadata import version

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Retries

from harness import FIRST_ID, PROCESSES, Result, drain_by, main, open_ticks, payload, timed

ticks = cache(open_ticks)


def handle(order: dict[str, int]) -> None:
    ticks()[order["id"] - FIRST_ID] = 1


def connect(url: str) -> dramatiq.Actor[[dict[str, int]], None]:
    broker = RedisBroker(url=url, middleware=[Retries()])  # type: ignore[no-untyped-call]
    dramatiq.set_broker(broker)
    return dramatiq.actor(handle)


def set_up_worker() -> None:
    connect(os.environ["BROKER_URL"])


def fill(url: str, count: int) -> Result:
    actor = connect(url)
    return timed(lambda: [actor.send(json.loads(payload(number))) for number in range(count)])


def drain(url: str, count: int) -> Result:
    store = redis.Redis.from_url(url)

    def unfinished() -> int:
        return store.hlen("dramatiq:default.msgs")  # A message stays here until it is acknowledged.

    os.environ.update(BROKER_URL=url, dramatiq_queue_prefetch="1000", dramatiq_worker_timeout="20")
    workers = [sys.executable, "-B", "-m", "dramatiq", "dramatiq_peer:set_up_worker"]
    return drain_by([[*workers, f"--processes={PROCESSES}"]], count, unfinished)


if __name__ == "__main__":
    versions = f"{version('dramatiq')}, Python {platform.python_version()}"
    main(sys.argv[1:], {"send-bulk": fill, "work-stream": drain}, versions)
