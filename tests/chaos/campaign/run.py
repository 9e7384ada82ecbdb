"""One run: traffic, storms of faults, and the healing after each."""

import asyncio
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

from . import checks
from .backends import AUDITOR, Backend
from .history import SECOND, History, Job, Journal, now
from .members import Member
from .processes import Stage, eventually
from .storms import Blow, Targets, plan


@dataclass(frozen=True)
class Options:
    seed: int
    minutes: float
    lease: float | None
    only: list[str]
    traffic: float
    settings: list[str]
    ack_early: bool
    peer: Path


class Run:
    def __init__(self, stage: Stage, broker: Backend, database: Backend, options: Options) -> None:
        self.stage = stage
        self.broker = broker
        self.database = database
        self.backends = {each.name: each for each in (broker, database)}
        self.store = broker if broker.is_store else database
        self.options = options
        self.terms = checks.Terms(options.lease or broker.lease, broker.ordered, broker.delays)
        self.journal = Journal(stage.folder / "history")

    async def perform(self) -> History:
        watch = asyncio.create_task(self.watch_for_stalls())
        self.stage.exits.callback(watch.cancel)
        await self.set_up()
        targets = Targets(
            [each.name for each in self.workers],
            [each.name for each in self.producers],
            list(self.links),
            [(fault, name) for name, each in self.backends.items() for fault in each.faults()],
        )
        options = self.options
        storms = plan(options.seed, options.minutes * 60, self.terms.lease, targets, options.only)
        for blows in storms:
            await self.mend()
            turns = {name: asyncio.Lock() for blow in blows for name in blow.targets}
            await asyncio.gather(
                *(self.strike(blow, name, turns[name]) for blow in blows for name in blow.targets)
            )
            if not await self.calm():
                break
        await asyncio.gather(*(each.stop(signal.SIGTERM) for each in self.workers))
        return self.journal.read()

    async def set_up(self) -> None:
        for backend in self.backends.values():
            await backend.start()
        self.auditor = await self.member(AUDITOR, "")
        self.workers = [await self.member(f"w{number}", "work") for number in (1, 2, 3)]
        self.producers = [await self.member(f"p{number}", "produce") for number in (1, 2)]
        self.members = {each.name: each for each in self.workers + self.producers}
        self.links = {link.name: link for each in self.backends.values() for link in each.links}
        await eventually("the groups", lambda: self.auditor.attempt("prepare", Path("unused"), 60))

        async def has_all_traffic() -> bool:
            await self.mend()
            history = self.journal.read()
            return bool(history.deaths) or not any(checks.untried(history, self.terms))

        await eventually("every kind of traffic", has_all_traffic)

    async def member(self, name: str, role: str) -> Member:
        urls: dict[Backend, str] = {}
        env: dict[str, str] = {}
        # The broker's environment comes last, since a cloud's has had variables taken out.
        for backend in reversed(self.backends.values()):
            urls[backend], own = await backend.reach(name)
            env = own or env
        lease = f"{self.terms.lease}s"
        timeout = "30s" if name == AUDITOR else f"{max(1, self.terms.lease / 2)}s"
        settings = {
            "messaging.url": urls[self.broker],
            "db.url": urls[self.database],
            "kv.url": urls[self.store],
            **dict.fromkeys(("messaging.lease", "lock.lease", "messaging.outbox.sweep"), lease),
            **dict.fromkeys(("messaging.timeout", "kv.timeout", "db.timeout"), timeout),
            "limiter.timeout": "1s",
            "shutdown.timeout": "2s",
            "messaging.retry.backoff": "200ms",
            "messaging.retry.max-backoff": "1s",
            # So that retention runs among the faults.
            "messaging.retention.max-messages": "50",
            **self.broker.settings,
        }
        words = {
            "ordered": self.terms.ordered,
            "delays": self.terms.delays,
            "deduplicated": self.options.seed % 2 == 0,
            "ack-early": self.options.ack_early,
        }
        arguments = [word for word, applies in words.items() if applies]
        arguments += [f"--mailroom.{setting}={value}" for setting, value in settings.items()]
        arguments += [f"--chaos.traffic={self.options.traffic}"]
        arguments += [f"--{each}".replace("{member}", name) for each in self.options.settings]
        return Member(name, role, self.options.peer, arguments, env, self.stage, self.journal)

    async def strike(self, blow: Blow, target: str, turn: asyncio.Lock) -> None:
        await asyncio.sleep(blow.at)
        async with turn:
            began = now()
            if target == blow.targets[0]:
                self.journal.record("fault", blow.fault, ",".join(blow.targets))
            if target in self.members:
                await self.members[target].suffer(blow.fault, blow.seconds)
            elif target in self.links:
                await self.links[target].suffer(blow.fault, Random(blow.seed), blow.seconds)
            else:
                await self.backends[target].faults()[blow.fault](Random(blow.seed), blow.seconds)
                if target == self.store.name:
                    self.journal.record("store-fault", began)

    async def mend(self) -> None:
        for link in self.links.values():
            await link.open()
        for member in self.members.values():
            await member.start()

    async def calm(self) -> bool:
        """Waits for the work that the storm left. False if some is never done."""
        await self.mend()
        asked = now()

        async def answers() -> bool:
            nonlocal asked
            asked = now()
            return await self.auditor.attempt("probe", Path("unused"), 60)

        await eventually("the servers to answer", answers)
        since = now()

        async def producers_resumed() -> bool:
            await self.mend()
            sends = self.journal.read().sends.values()
            resumed = {send.process for send in sends if send.confirmed and send.began > since}
            return all(each.current in resumed for each in self.producers)

        await eventually("the producers to resume", producers_resumed)
        # Or the backlog would grow without end on a machine that is too slow for the traffic.
        await asyncio.gather(*(each.stop(signal.SIGTERM) for each in self.producers))
        drained = await self.drain()
        # What a new process took to do its first work shows how slow the machine is.
        self.journal.record("calm", since, since - asked)
        return drained

    async def drain(self) -> bool:
        """Gives up when five leases have brought none of the work to its end."""
        left: set[Job] = set()
        progressed = now()
        while True:
            for worker in self.workers:
                await worker.start()
            await eventually("an audit", self.audit)
            history = self.journal.read()
            before, left = left, set(history.unfinished())
            if not left:
                return True
            if before - left:
                progressed = now()
            idle = history.audit.began - progressed - history.stalled(progressed, now())
            if idle > 5 * self.terms.lease * SECOND:
                return False
            await asyncio.sleep(1)

    async def audit(self) -> bool:
        """Only a whole one joins the history."""
        file = self.stage.folder / "audit"
        file.write_text("")
        if not await self.auditor.attempt("audit", file, 120):
            return False
        history = self.journal.read()
        for line in file.read_text().splitlines():
            history.add(line)
        return True

    async def watch_for_stalls(self) -> None:
        """Records whenever a nap and a write to the disk take much longer than they should."""
        file = os.open(self.stage.folder / "pulse", os.O_WRONLY | os.O_CREAT)

        def pulse() -> None:
            time.sleep(0.1)
            os.pwrite(file, b".", 0)
            os.fsync(file)

        while True:
            due = now() + 120_000
            await asyncio.to_thread(pulse)
            if now() > due:
                self.journal.record("stall", due)
