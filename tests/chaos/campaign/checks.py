"""The guarantees, as checks of a history. Each yields a line for each breach."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .history import GROUPS, SECOND, History

# The rate limit of peer.cpp. The store counts in whole milliseconds.
LIMIT = 5
WINDOW = 2 * SECOND - 2000
# The runner asks little of the machine, so what holds it up holds up a worker for longer.
STALL_WEIGHT = 3


@dataclass(frozen=True)
class Terms:
    lease: float
    ordered: bool = True
    delays: bool = True


def lost(history: History) -> Iterator[str]:
    for group, name in history.unfinished():
        yield f"{name} was neither handled nor dead-lettered by group {group}"
    committed = {name for name, _ in history.audit.rows}
    for name, send in history.sends.items():
        if send.in_transaction and send.confirmed and name not in committed:
            yield f"the transaction of {name} committed, and its row is gone"


def invented(history: History) -> Iterator[str]:
    audit = history.audit
    committed = {name for name, _ in audit.rows}
    seen = [(job, at, digest) for job, runs in history.began.items() for at, digest in runs]
    seen += [(job, audit.began, digest) for job, digest in audit.dead.items()]
    for (group, name), at, digest in seen:
        send = history.sends.get(name)
        if send is None or group not in GROUPS[send.destination]:
            yield f"{name} was never sent to group {group}"
        elif digest != send.digest:
            yield f"{name} reached group {group} with another payload"
        elif send.kind == "undone" or (
            send.in_transaction and name not in committed and at < audit.began
        ):
            yield f"{name} reached group {group}, though its transaction did not commit"
    for name in history.undone & committed:
        yield f"the row of {name} outlived its rollback"


def out_of_order(history: History) -> Iterator[str]:
    """A message must not begin before each that was confirmed before its send has ended once.

    A send that threw has no place in the order, and a resend may come again later.
    """
    waits_for: dict[str, tuple[float, str]] = {}  # By key: the latest end so far, and whose.
    for name, send in history.sends.items():
        if send.destination != "keyed":
            continue
        job = ("ordered", name)
        end, earlier = waits_for.get(send.key, (0, ""))
        if any(at < end for at, _ in history.began.get(job, [])):
            yield f"{name} began before {earlier} had ended"
        ended = history.handled.get(job) or history.rejected.get(job)
        if send.confirmed and ended:
            waits_for[send.key] = max((end, earlier), (ended, name))


def repeated(history: History) -> Iterator[str]:
    for cause, count in Counter(cause for _, cause in history.audit.rows).items():
        if cause != "-" and count > 1:
            yield f"the payment {cause} was booked {count} times"
    for due, count in Counter(history.fired).items():
        if count > 1:
            yield f"the firing at {due} ran {count} times"


def over_limit(history: History) -> Iterator[str]:
    """Only checks that lie wholly within one window are sure to have been counted in it."""
    allowed = sorted(history.allowed)
    for index, (start, _) in enumerate(allowed):
        end = start + WINDOW
        within = sum(answered < end for _, answered in allowed[index : index + 20 * LIMIT])
        if within > LIMIT and not any(a < end and start < b for a, b in history.store_faults):
            yield f"{within} checks passed a limit of {LIMIT} in the window from {start}"


def two_holders(history: History) -> Iterator[str]:
    """Each holder must have let go before one with a higher fence took hold."""
    for (earlier, (_, last)), (later, (first, _)) in pairwise(sorted(history.holds.items())):
        if earlier[0] == later[0] or last > first:
            yield f"{earlier[1]} held fence {earlier[0]} after {later[1]} took fence {later[0]}"


def waits(history: History) -> Iterator[tuple[int, int, str]]:
    """In each calm: how long older work lay waiting, how much of that the machine excuses, and who.

    A backlog may take any time, but some of it must keep beginning.
    """
    promised = history.promised()
    for since, until, slowness in history.calms:
        steps: dict[str, list[int]] = defaultdict(list)
        first_sends: dict[str, int] = {}
        for send in history.sends.values():
            if send.confirmed and since < send.confirmed < until and send.began > since:
                first_sends.setdefault(send.process, send.confirmed)
        for process, confirmed in first_sends.items():
            steps[f"producer {process}"].append(confirmed)
        cutoff = max(first_sends.values(), default=until)
        if not first_sends:
            steps["the producers"].append(until)
        for job in promised:
            if history.sends[job[1]].began > cutoff or history.handled.get(job, until) < since:
                continue
            starts = [at for at, _ in history.began.get(job, []) if since < at < until]
            steps[f"group {job[0]}"] += starts
        for who, times in steps.items():
            for start, end in pairwise([since, *sorted(times)]):
                yield (
                    end - start,
                    STALL_WEIGHT * history.stalled(start, end) + slowness,
                    f"{who} from {start}",
                )


def slow(history: History, terms: Terms) -> Iterator[str]:
    for wait, excused, who in waits(history):
        if wait - excused > 2 * terms.lease * SECOND:
            yield f"{who} did not resume for {wait / SECOND:.1f} s, which is over two leases"


def untried(history: History, terms: Terms) -> Iterator[str]:
    """The kinds of traffic that the run has not had."""
    kinds = {send.kind for send in history.sends.values() if send.confirmed}
    groups = {group for group, _ in history.began}
    had = {
        **{f"{kind} send": kind in kinds for kind in ("plain", "batched", "failing", "rejected")},
        **{f"work for {group}": group in groups for group in ("single", "batch", "filing")},
        "delayed send": "delayed" in kinds or not terms.delays,
        "ordered work": "ordered" in groups or not terms.ordered,
        "commit": "saved" in kinds,
        "rollback": bool(history.undone),
        "allowed check": bool(history.allowed),
        "denied check": history.denied > 0,
        "lock": bool(history.holds),
        "firing": bool(history.fired),
    }
    return (f"there was no {what}" for what, seen in had.items() if not seen)


def vacuous(history: History, terms: Terms) -> Iterator[str]:
    yield from untried(history, terms)
    if not history.faults or not history.calms:
        yield "there was no fault, or no calm after one"


def breaches(history: History, terms: Terms) -> list[str]:
    found = {
        "lost": lost(history),
        "invented": invented(history),
        "order": out_of_order(history),
        "repeated": repeated(history),
        "limit": over_limit(history),
        "lock": two_holders(history),
        "slow": slow(history, terms),
        "died": iter(history.deaths),
        "vacuous": vacuous(history, terms),
    }
    return [f"{check}: {line}" for check, lines in found.items() for line in lines]
