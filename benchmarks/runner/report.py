"""Turns results into the Markdown table, and the versions and hardware below it."""

import os
import platform
import re
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from .model import Backend, Figures, Metric, Results, Role, Row, Scenario
from .stores import FILES, SERVERS

COLUMNS = [
    "back end",
    "measure",
    "runs",
    "mailroom",
    "against",
    "ratio",
    "raw limit",
    "of raw",
    "target",
    "result",
]


def medians(
    results: Results, backend: Backend, scenario: str, role: Role, metric: Metric
) -> dict[str, float]:
    return {
        trial.driver.name: statistics.median(map(metric.of, runs))
        for trial, runs in results.items()
        if (trial.backend, trial.scenario.name, trial.driver.role) == (backend, scenario, role)
    }


def figures_of(results: Results, backend: Backend, scenario: Scenario, row: Row) -> Figures:
    metric, best_by = row.metric, row.best_by or row.metric

    def single(name: str, role: Role) -> float | None:
        return next(iter(medians(results, backend, name, role, metric).values()), None)

    ours, raw = single(scenario.name, Role.OURS), single(scenario.name, Role.RAW)

    def advantage(other: float | None) -> float | None:
        if not ours or not other:
            return None
        return ours / other if metric.more_is_better else other / ours

    peers = medians(results, backend, scenario.name, Role.PEER, metric)
    ranks = medians(results, backend, scenario.name, Role.PEER, best_by)
    ranked = sorted(ranks, key=ranks.__getitem__, reverse=best_by.more_is_better)
    rivals = {name: peers[name] for name in ranked}
    if scenario.against and (own := single(scenario.against, Role.OURS)):
        rivals = {f"own {scenario.against}": own}
    return Figures(ours, rivals, advantage(next(iter(rivals.values()), None)), raw, advantage(raw))


def number(value: float | None) -> str:
    """Three significant digits."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def verdict(row: Row, figures: Figures, every_peer_ran: bool) -> Iterator[str]:
    for target in row.targets:
        figure = target.figure(figures)
        if row.best_by and not every_peer_ran:
            yield "not judged"
        elif figure is not None and not target.accepts(figure):
            yield "**missed**"
        else:
            yield "met" if figure is not None and every_peer_ran else "not judged"


def table_rows(results: Results) -> Iterator[Sequence[str]]:
    yield COLUMNS
    yield ["---"] * len(COLUMNS)
    for backend, scenario in dict.fromkeys((trial.backend, trial.scenario) for trial in results):
        ran = {
            trial.driver: len(runs)
            for trial, runs in results.items()
            if (trial.backend, trial.scenario) == (backend, scenario)
        }
        every_peer_ran = all(d in ran for d in scenario.counts if d.role is Role.PEER)
        for row in scenario.rows:
            figures = figures_of(results, backend, scenario, row)
            yield [
                backend.name,
                f"{row.title} ({row.metric.unit})",
                str(min(ran.values())),
                number(figures.ours),
                "; ".join(f"{name} {number(value)}" for name, value in figures.rivals.items()),
                number(figures.ratio),
                number(figures.raw),
                "" if figures.share is None else f"{figures.share:.0%}",
                "; ".join(target.text for target in row.targets),
                "; ".join(verdict(row, figures, every_peer_ran)),
            ]


def table_line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    disks = subprocess.check_output(["df", "--output=fstype", FILES, SERVERS], text=True).split()
    disk = " and ".join(dict.fromkeys(disks[1:]))
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB, {platform.system()} {platform.release()}, stores on {disk}"
    )


def report(results: Results, servers: Sequence[str]) -> str:
    versions = dict.fromkeys(
        f"{trial.driver.name}: {runs[0].version}" for trial, runs in results.items()
    )
    return "\n".join(
        [
            *map(table_line, table_rows(results)),
            "",
            "Each figure is the median of its runs. A ratio above 1 means that mailroom beats the "
            'first figure under "against".',
            "",
            *(f"- {version}" for version in versions),
            *(f"- server: {server}" for server in servers),
            f"- hardware: {hardware()}",
        ]
    )
