"""The faults that a seed stands for. They come in storms, with a calm after each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from . import members, network

STORM = 15  # Seconds.


@dataclass(frozen=True)
class Blow:
    at: float  # Seconds into its storm.
    fault: str
    targets: tuple[str, ...]
    seconds: float
    seed: float


@dataclass(frozen=True)
class Targets:
    workers: Sequence[str]
    producers: Sequence[str]
    links: Sequence[str]
    server_faults: Sequence[tuple[str, str]]  # Each with its server.


def shuffled_for_ever(random: Random, count: int) -> Iterator[int]:
    """So that even a short run has most kinds."""
    while count:
        yield from random.sample(range(count), count)


def plan(
    seed: int, seconds: float, lease: float, targets: Targets, only: Sequence[str]
) -> Iterator[list[Blow]]:
    random = Random(seed)
    kinds = [*members.FAULTS, "kill", "kill-workers", *(network.FAULTS if targets.links else ())]
    kinds = [kind for kind in kinds if not only or kind in only]
    of_servers = [each for each in targets.server_faults if not only or each[0] in only]
    next_kind = shuffled_for_ever(random, len(kinds))
    next_of_server = shuffled_for_ever(random, len(of_servers))
    storms = max(1, round(seconds / STORM))
    length = seconds / storms

    for _ in range(storms):
        blows = []
        if of_servers:
            fault, server = of_servers[next(next_of_server)]
            at = random.uniform(0, length / 2)
            blows.append(Blow(at, fault, (server,), random.uniform(0, 2), random.random()))
        busy_until: dict[str, float] = {}
        gap = random.uniform(0.3, 0.9)
        at = 0.0
        while kinds and at < length:
            fault = kinds[next(next_kind)]
            lasts = random.uniform(0.05, 1)
            if fault == "long-pause" or (fault in network.FAULTS and random.random() < 0.3):
                lasts = lease * random.uniform(1.05, 1.4)
            elif fault == "pause" or fault in network.FAULTS:
                lasts = lease * random.uniform(0.05, 0.6)
            among = [*targets.workers, *targets.workers, *targets.producers]
            if fault in network.FAULTS:
                among = [*targets.links]
            free = [name for name in among if busy_until.get(name, 0) <= at]
            struck = [random.choice(free)] if free else []
            if fault == "kill-workers":
                struck = [name for name in targets.workers if name in free]
            if struck:
                # A long fault begins early enough not to draw the storm out.
                start = max(0, *(busy_until.get(n, 0) for n in struck), min(at, length - lasts))
                blows.append(Blow(start, fault, tuple(struck), lasts, random.random()))
                busy_until.update(dict.fromkeys(struck, start + lasts))
            at += random.uniform(0, 2 * gap)
        yield blows
