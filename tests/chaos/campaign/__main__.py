"""Runs producers and workers against a real server, while it kills and pauses them, restarts the
server, and cuts, delays and silences their connections. Then it checks what they recorded.

The status is 0 if every guarantee held, 1 if one did not, and 2 if the run could not be made.
"""

import argparse
import asyncio
import contextlib
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from . import checks
from .backends import Backend, Database, Sqlite, Store
from .brokers import BROKERS
from .history import SECOND, History
from .processes import ROOT, SetupError, Stage
from .run import Options, Run
from .sentinel import RedisSentinel

BACKENDS: dict[str, type[Backend]] = {
    "sqlite": Sqlite,
    "postgres": Database,
    "pgbouncer": Database,
    "mysql": Database,
    "redis": Store,
    "redis-sentinel": RedisSentinel,
    **BROKERS,
}


def positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    add = parser.add_argument
    add("backend", choices=BACKENDS)
    add("--seed", type=int, default=1, help="chooses the faults, their targets and their times")
    add("--minutes", type=positive, default=1, help="of faults; the calms between come on top")
    add(
        "--database",
        choices=[name for name, kind in BACKENDS.items() if kind.is_database],
        help="of the outbox and the inbox; by default the back end if it is one, else sqlite",
    )
    add("--lease", type=positive, metavar="SECONDS", help="the timeouts are half of it")
    add("--only", action="append", default=[], metavar="FAULT", help="may be repeated")
    add("--traffic", type=positive, default=1, metavar="TIMES", help="1 is 35 messages a second")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting of the producers and workers; {member} stands for the name of each",
    )
    add("--ack-early", action="store_true", help="make the workers lose messages, to see it caught")
    add("--peer", type=Path, help="a chaos_peer that is already built")
    add("--keep", action="store_true", help="keep the history and the logs, as after a failure")
    return parser.parse_args()


def build_peer() -> Path:
    build = [f"{ROOT}/scripts/build", "--preset", "release", "-DMAILROOM_BUILD_TESTS=ON"]
    if subprocess.run([*build, "chaos_peer"], stdout=sys.stderr, check=False).returncode != 0:
        raise SetupError("chaos_peer did not build")
    return ROOT / "build/release/bin/chaos_peer"


def summary(history: History, terms: checks.Terms) -> str:
    promised = history.promised()
    faults = ", ".join(f"{count} {kind}" for kind, count in sorted(Counter(history.faults).items()))
    unasked = sum(history.sends[name].kind != "rejected" for _, name in history.audit.dead)
    longest = max((wait for wait, _, _ in checks.waits(history)), default=0)
    return (
        f"{len(history.faults)} faults: {faults}\n"
        f"{len({name for _, name in promised})} messages confirmed of {len(history.sends)} begun, "
        f"{len(history.undone)} rolled back\n"
        f"{len(promised)} deliveries owed, {sum(map(len, history.began.values()))} handler runs, "
        f"{len(history.audit.dead)} dead letters of which {unasked} were not rejected\n"
        f"{len(history.holds)} holds of the lock, {len(history.allowed)} checks allowed and "
        f"{history.denied} denied, {len(history.fired)} firings\n"
        f"work resumed within {longest / SECOND:.1f} s, with a lease of {terms.lease:g} s"
    )


async def campaign(given: argparse.Namespace, folder: Path) -> list[str]:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    peer = (given.peer or build_peer()).resolve()
    options = Options(
        given.seed,
        given.minutes,
        given.lease,
        given.only,
        given.traffic,
        given.set,
        given.ack_early,
        peer,
    )
    async with contextlib.AsyncExitStack() as exits:
        stage = Stage(folder, exits)
        broker = BACKENDS[given.backend](given.backend, stage)
        name = given.database or (broker.name if broker.is_database else "sqlite")
        database = broker if name == broker.name else BACKENDS[name](name, stage)
        run = Run(stage, broker, database, options)
        history = await run.perform()
    print(f"{given.backend}, seed {given.seed}\n{summary(history, run.terms)}")
    return checks.breaches(history, run.terms)


def main() -> int:
    given = parse_arguments()
    folder = Path(tempfile.mkdtemp(prefix="mailroom-chaos."))
    status = 2
    try:
        found = asyncio.run(campaign(given, folder))
        print(*found[:40], f"{len(found)} breaches", sep="\n")
        status = 1 if found else 0
    except SetupError as cause:
        print(f"error: {cause}", file=sys.stderr)
    except (KeyboardInterrupt, asyncio.CancelledError):
        shutil.rmtree(folder)
        return 130
    # Under --ack-early a failure is what was asked for.
    if given.keep or (status != 0 and not given.ack_early):
        print(f"The history and the logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return status


sys.exit(main())
