"""The driver for Celery, and the module that its workers import."""

import json
import platform
import sys
from functools import cache
from importlib.metadata import version

import redis
from celery import Celery

from harness import FIRST_ID, PROCESSES, Result, drain_by, main, open_ticks, payload, timed

app = Celery("bench")
app.conf.update(
    task_acks_late=True,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    worker_prefetch_multiplier=0,  # No limit.
)
ticks = cache(open_ticks)


@app.task(name="handle")
def handle(order: dict[str, int]) -> None:
    ticks()[order["id"] - FIRST_ID] = 1


def fill(url: str, count: int) -> Result:
    app.conf.update(broker_url=url)
    return timed(lambda: [handle.delay(json.loads(payload(number))) for number in range(count)])


def drain(url: str, count: int) -> Result:
    store = redis.Redis.from_url(url)

    def unfinished() -> int:
        return store.llen("celery") + store.hlen("unacked")

    worker = [sys.executable, "-B", "-m", "celery", "--app=celery_peer", f"--broker={url}"]
    worker += ["worker", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    workers = [[*worker, "--pool=solo", f"--hostname=bench-{n}"] for n in range(PROCESSES)]
    return drain_by(workers, count, unfinished)


if __name__ == "__main__":
    versions = f"{version('celery')}, Python {platform.python_version()}"
    main(sys.argv[1:], {"send-bulk": fill, "work-stream": drain}, versions)
