"""Builds the benchmarks, runs them in turn and prints one Markdown table."""

import argparse
import sys

from .drivers import SOAK
from .model import Trial
from .plan import BACKENDS, KAFKA, MEMORY, POSTGRES, PUBSUB, RABBITMQ, REDIS_AND_POSTGRES, SQS
from .report import report
from .soak import soak
from .trials import prepare, run_all

SOAK_MINUTES = 10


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


def run_soak(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if set(options.scenario) != {"soak"} or options.driver or options.runs:
        parser.error("soak runs alone: give no other scenario, no --driver and no --runs")
    backends = [b for b in BACKENDS if b.name in (options.backend or [POSTGRES.name])]
    if MEMORY in backends:
        parser.error("soak needs a back end that two processes can share, which memory is not")
    if REDIS_AND_POSTGRES in backends:
        parser.error("soak runs on one server: name redis or postgres")
    if any(backend in (RABBITMQ, KAFKA, SQS, PUBSUB) for backend in backends):
        parser.error("soak measures a store's size: name sqlite, redis, postgres or mysql")
    prepare([SOAK])
    for backend in backends:
        soak(backend, options.minutes or SOAK_MINUTES, options.rate)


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
            choices.append("soak")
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
    options = parser.parse_args()
    if "soak" in (options.scenario or []):
        run_soak(parser, options)
        return
    if options.minutes or options.rate:
        parser.error("--minutes and --rate go with --scenario soak")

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
