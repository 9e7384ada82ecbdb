"""What a run's processes record, and what follows from it.

A record is a line of `MICROSECONDS PROCESS EVENT FIELD... .` in a file that all of them append to.

  sending NAME DESTINATION KIND KEY DIGEST   before a send
  confirmed NAME, undone NAME                it returned, or its transaction rolled back
  began GROUP NAME DIGEST                    a handler was called
  handled GROUP NAME, rejected GROUP NAME    and came to its end
  allowed ASKED, denied ASKED                the store's answer to a check of the rate limit
  holding FENCE ASKED                        held() was true at some time since ASKED
  fired TIME                                 the schedule ran
  audit, row NAME CAUSE, dead GROUP NAME DIGEST   the table and the dead letters, afresh

A transaction that sends also writes a row with the message's name. The ledger's rows have the
payment that it booked as their cause. The runner adds:

  fault KIND TARGET       one began
  store-fault SINCE       one that may take the store's last counts with it has ended
  calm SINCE SLOWNESS     nothing was broken, and a new process could work, from SINCE until now
  stall SINCE             the machine held the runner up
  died WHO STATUS         a process ended by itself, or would not end
"""

import os
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

SECOND = 1_000_000
GROUPS = {
    "work": ("single", "batch"),
    "keyed": ("ordered",),
    "payments": ("ledger",),
    "receipts": ("filing",),
}

Span = tuple[int, int]
Job = tuple[str, str]  # A group, and a message's name.


def now() -> int:
    return time.monotonic_ns() // 1000


@dataclass
class Send:
    process: str
    began: int
    destination: str
    kind: str
    key: str
    digest: str
    confirmed: int | None = None

    @property
    def in_transaction(self) -> bool:
        return self.kind in ("saved", "undone")


@dataclass
class Audit:
    began: int = 0
    rows: list[tuple[str, str]] = field(default_factory=list)
    dead: dict[Job, str] = field(default_factory=dict)


class History:
    def __init__(self) -> None:
        self.sends: dict[str, Send] = {}
        self.undone: set[str] = set()
        self.began: dict[Job, list[tuple[int, str]]] = defaultdict(list)  # With the digest seen.
        self.handled: dict[Job, int] = {}  # When first.
        self.rejected: dict[Job, int] = {}
        self.allowed: list[Span] = []
        self.denied = 0
        self.holds: dict[tuple[int, str], Span] = {}  # By fence and process.
        self.fired: list[int] = []
        self.audit = Audit()
        self.faults: list[str] = []
        self.store_faults: list[Span] = []
        self.calms: list[tuple[int, int, int]] = []
        self.stalls: list[Span] = []
        self.deaths: list[str] = []

    def add(self, line: str) -> None:
        if not line.endswith(" ."):
            return
        stamp, process, *event = line.split()[:-1]
        at = int(stamp)
        match event:
            case ["sending", name, destination, kind, key, digest]:
                self.sends[name] = Send(process, at, destination, kind, key, digest)
            case ["confirmed", name]:
                self.sends[name].confirmed = self.sends[name].confirmed or at
            case ["undone", name]:
                self.undone.add(name)
            case ["began", group, name, digest]:
                self.began[group, name].append((at, digest))
            case ["handled", group, name]:
                self.handled.setdefault((group, name), at)
            case ["rejected", group, name]:
                self.rejected.setdefault((group, name), at)
            case ["allowed", asked]:
                self.allowed.append((int(asked), at))
            case ["denied", _]:
                self.denied += 1
            case ["holding", fence, asked]:
                first, _ = self.holds.get((int(fence), process), (at, 0))
                self.holds[int(fence), process] = (first, int(asked))
            case ["fired", due]:
                self.fired.append(int(due))
            case ["audit"]:
                self.audit = Audit(at)
            case ["row", name, cause]:
                self.audit.rows.append((name, cause))
            case ["dead", group, name, digest]:
                self.audit.dead[group, name] = digest
            case ["fault", kind, _]:
                self.faults.append(kind)
            case ["store-fault", since]:
                self.store_faults.append((int(since), at))
            case ["calm", since, slowness]:
                self.calms.append((int(since), at, int(slowness)))
            case ["stall", since]:
                self.stalls.append((int(since), at))
            case ["died", who, status]:
                self.deaths.append(f"{who}: {status}")
            case _:
                raise ValueError(f"not a record: {line}")

    def promised(self) -> list[Job]:
        """What must be handled: the confirmed, and the committed whose answer was lost."""
        committed = {name for name, _ in self.audit.rows}
        return [
            (group, name)
            for name, send in self.sends.items()
            if send.confirmed or name in committed
            for group in GROUPS[send.destination]
        ]

    def unfinished(self) -> list[Job]:
        booked = {("ledger", cause) for _, cause in self.audit.rows}
        return [
            job
            for job in self.promised()
            if job not in self.handled and job not in booked and job not in self.audit.dead
        ]

    def stalled(self, since: int, until: int) -> int:
        return sum(max(0, min(end, until) - max(start, since)) for start, end in self.stalls)


class Journal:
    """The file of a history, to which the runner adds, and which it reads as it grows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._history = History()
        self._writer = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self._reader = os.open(path, os.O_RDONLY)
        self._partial = ""

    def record(self, *fields: object) -> None:
        os.write(self._writer, f"\n{now()} runner {' '.join(map(str, fields))} .".encode())

    def read(self) -> History:
        while added := os.read(self._reader, 1 << 20):
            self._partial += added.decode(errors="replace")
        lines = self._partial.split("\n")
        self._partial = "" if lines[-1].endswith(" .") else lines.pop()
        for line in lines:
            self._history.add(line)
        return self._history
