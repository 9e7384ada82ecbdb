"""Builds the benchmarks, runs them in turn and prints one Markdown table."""

import argparse
import sys

from .drivers import GROWTH, SOAK
from .footprints import FOOTPRINTS
from .growth import JOBS, growth
from .model import Trial
from .plan import BACKENDS
from .report import report
from .soak import soak
from .trials import prepare, run_all

SOAK_MINUTES = 20


def names(trial: Trial) -> dict[str, str]:
    return {
        "backend": trial.backend.name,
        "scenario": trial.scenario.name,
        "driver": trial.driver.name,
    }


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def stores_for(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    """The back ends named for the soak or for growth, each of which runs alone."""
    if len(set(options.scenario)) > 1 or options.driver or options.runs:
        parser.error("soak and growth run alone: give no other scenario, no --driver and no --runs")
    if not set(options.backend or []) <= set(FOOTPRINTS):
        parser.error(f"soak and growth run on one of: {', '.join(FOOTPRINTS)}")
    return list(options.backend or [])


def run_soak(parser: argparse.ArgumentParser, options: argparse.Namespace) -> bool:
    backends = stores_for(parser, options) or ["postgres"]
    prepare([SOAK])
    results = [soak(name, options.minutes or SOAK_MINUTES, options.rate) for name in backends]
    return all(results)


def run_growth(parser: argparse.ArgumentParser, options: argparse.Namespace) -> bool:
    backends = stores_for(parser, options) or ["memory", "sqlite", "redis"]
    prepare([GROWTH])
    return growth(backends, options.job or list(JOBS), options.divide or 1)


def main() -> None:
    trials = [
        Trial(backend, scenario, driver)
        for backend in BACKENDS
        for scenario in backend.scenarios
        for driver in scenario.counts
    ]
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="example: scripts/bench --scenario drain --driver mailroom river --runs 3",
    )
    for option in names(trials[0]):
        choices = list(dict.fromkeys(names(trial)[option] for trial in trials))
        if option == "scenario":
            choices += ["soak", "growth"]
        parser.add_argument(
            f"--{option}",
            nargs="+",
            action="extend",
            choices=choices,
            metavar="NAME",
            help=f"only these of: {', '.join(choices)}",
        )
    parser.add_argument("--runs", type=positive, help="runs of each (default: up to 5)")
    soaking = parser.add_argument_group("for --scenario soak, which runs only when named")
    soaking.add_argument("--minutes", type=positive, help=f"its length (default: {SOAK_MINUTES})")
    soaking.add_argument("--rate", type=positive, help="messages a second (default: flat out)")
    growing = parser.add_argument_group("for --scenario growth, which runs only when named")
    growing.add_argument("--job", nargs="+", action="extend", choices=JOBS, help="only these")
    growing.add_argument("--divide", type=positive, help="makes each job this many times smaller")
    options = parser.parse_args()
    scenarios = options.scenario or []
    if "soak" not in scenarios and (options.minutes or options.rate):
        parser.error("--minutes and --rate go with --scenario soak")
    if "growth" not in scenarios and (options.job or options.divide):
        parser.error("--job and --divide go with --scenario growth")
    for name, run in (("soak", run_soak), ("growth", run_growth)):
        if name in scenarios:
            sys.exit(0 if run(parser, options) else 1)

    chosen = [
        trial
        for trial in trials
        if all(name in (vars(options)[option] or [name]) for option, name in names(trial).items())
    ]
    if not chosen:
        parser.error("no benchmark has that back end, scenario and driver together")
    prepare([driver for trial in chosen for driver in (trial.driver, *trial.backend.tools)])
    print(report(*run_all(chosen, options.runs)))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
