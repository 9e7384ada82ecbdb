"""Turns results into the Markdown table, and the versions and hardware below it."""

import os
import platform
import re
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from .model import Backend, Figures, Metric, Results, Role, Row, Scenario
from .trials import STORES

COLUMNS = [
    "back end",
    "measure",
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


def figures_of(results: Results, backend: Backend, scenario: Scenario, metric: Metric) -> Figures:
    def single(name: str, role: Role) -> float | None:
        return next(iter(medians(results, backend, name, role, metric).values()), None)

    ours, raw = single(scenario.name, Role.OURS), single(scenario.name, Role.RAW)

    def advantage(other: float | None) -> float | None:
        if not ours or not other:
            return None
        return ours / other if metric.more_is_better else other / ours

    rivals = medians(results, backend, scenario.name, Role.PEER, metric)
    if scenario.against and (own := single(scenario.against, Role.OURS)):
        rivals = {f"own {scenario.against}": own}
    ranked = sorted(rivals.items(), key=lambda rival: rival[1], reverse=metric.more_is_better)
    ratio = advantage(ranked[0][1]) if ranked else None
    return Figures(ours, dict(ranked), ratio, raw, advantage(raw))


def number(value: float | None) -> str:
    """Three significant digits."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def verdict(row: Row, figures: Figures, every_peer_ran: bool) -> Iterator[str]:
    for target in row.targets:
        figure = target.figure(figures)
        if figure is not None and not target.accepts(figure):
            yield "**missed**"
        else:
            yield "met" if figure is not None and every_peer_ran else "not judged"


def table_rows(results: Results) -> Iterator[Sequence[str]]:
    yield COLUMNS
    yield ["---"] * len(COLUMNS)
    for backend, scenario in dict.fromkeys((trial.backend, trial.scenario) for trial in results):
        ran = {t.driver for t in results if (t.backend, t.scenario) == (backend, scenario)}
        every_peer_ran = all(d in ran for d in scenario.counts if d.role is Role.PEER)
        for row in scenario.rows:
            figures = figures_of(results, backend, scenario, row.metric)
            yield [
                backend.name,
                f"{row.title} ({row.metric.unit})",
                number(figures.ours),
                "; ".join(f"{name} {number(value)}" for name, value in figures.rivals.items()),
                number(figures.ratio),
                number(figures.raw),
                "" if figures.share is None else f"{figures.share:.0%}",
                "; ".join(target.text for target in row.targets),
                "; ".join(verdict(row, figures, every_peer_ran)),
            ]


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    disk = subprocess.check_output(["df", "--output=fstype", STORES], text=True).split()[-1]
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB, {platform.system()} {platform.release()}, stores on {disk}"
    )


def report(results: Results, runs: int) -> str:
    versions = {trial.driver.name: found[0].version for trial, found in results.items()}
    return "\n".join(
        [
            *(f"| {' | '.join(cells)} |" for cells in table_rows(results)),
            "",
            f"Medians of {runs}. A ratio above 1 means that mailroom beats the first figure under "
            '"against".',
            "",
            *(f"- {name}: {version}" for name, version in versions.items()),
            f"- hardware: {hardware()}",
        ]
    )
