"""The terms in which plan.py says what to measure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from .stores import Store


class Role(Enum):
    OURS = auto()
    PEER = auto()
    RAW = auto()


@dataclass(frozen=True)
class Driver:
    name: str
    role: Role
    language: str  # As benchmarks/prepare names it.
    command: tuple[str | Path, ...]


@dataclass(frozen=True)
class Result:
    """The line that a driver prints."""

    messages: int
    seconds: float
    cpu_seconds: float
    version: str
    peak_rss_bytes: float = float("nan")
    p50_ms: float = float("nan")
    p99_ms: float = float("nan")
    requests: int = 0  # The runner adds it, where a proxy counts them.


@dataclass(frozen=True)
class Metric:
    unit: str
    of: Callable[[Result], float]
    more_is_better: bool = False


@dataclass(frozen=True)
class Figures:
    """A row's medians. None stands for what was not run."""

    ours: float | None
    rivals: Mapping[str, float]  # The best first.
    ratio: float | None  # Above 1 when mailroom beats the best rival.
    raw: float | None
    share: float | None


@dataclass(frozen=True)
class Target:
    text: str
    figure: Callable[[Figures], float | None]
    accepts: Callable[[float], bool]


@dataclass(frozen=True)
class Row:
    title: str
    metric: Metric
    targets: Sequence[Target] = ()
    best_by: Metric | None = None  # What picks the peer to beat, if not the row's own metric.


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    step: str
    counts: Mapping[Driver, int]
    rows: Sequence[Row]
    fill: str | None = None  # A step that runs first, untimed and in a process of its own.
    fill_in_outage: bool = False  # The broker is stopped during the fill.
    variant: str | None = None
    against: str | None = None  # In place of peers: the scenario whose figure this is held to.
    runs: int = 5  # Unless --runs is given.


@dataclass(frozen=True, eq=False)
class Backend:
    name: str
    store: type[Store]
    scenarios: Sequence[Scenario]
    tools: Sequence[Driver] = ()  # What its store runs, whichever drivers are chosen.


@dataclass(frozen=True)
class Trial:
    backend: Backend
    scenario: Scenario
    driver: Driver

    def __str__(self) -> str:
        return f"{self.backend.name} {self.scenario.name} {self.driver.name}"


Results = Mapping[Trial, Sequence[Result]]
