"""Builds the benchmarks, runs them in turn and prints one Markdown table."""

import argparse
import sys

from .model import Trial
from .plan import BACKENDS
from .report import report
from .trials import prepare, run_alternated


def names(trial: Trial) -> dict[str, str]:
    return {
        "backend": trial.backend.name,
        "scenario": trial.scenario.name,
        "driver": trial.driver.name,
    }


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
        parser.add_argument(
            f"--{option}",
            nargs="+",
            action="extend",
            choices=choices,
            metavar="NAME",
            help=f"only these of: {', '.join(choices)}",
        )
    parser.add_argument("--runs", type=int, default=5, help="runs of each (default: %(default)s)")
    options = vars(parser.parse_args())

    chosen = [
        trial
        for trial in trials
        if all(name in (options[option] or [name]) for option, name in names(trial).items())
    ]
    if not chosen:
        parser.error("no benchmark has that back end, scenario and driver together")
    if options["runs"] < 1:
        parser.error("--runs must be at least 1")
    prepare(chosen)
    print(report(run_alternated(chosen, options["runs"]), options["runs"]))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
