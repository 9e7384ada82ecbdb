"""Builds the drivers and runs them, each time on a fresh store."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO

from .model import Driver, Result, Results, Role, Trial
from .stores import ROOT, Store, inherited

STEP_TIMEOUT_SECONDS = 120


def prepare(drivers: Sequence[Driver]) -> None:
    # The peers first: a missing toolchain then shows before the longest build.
    for language in sorted({driver.language for driver in drivers}, reverse=True):
        built = subprocess.run([ROOT / "benchmarks/prepare", language], stdout=sys.stderr)
        if built.returncode != 0:
            sys.exit(f"could not build the {language} drivers; --driver selects others")


@contextmanager
def running(
    command: Sequence[str | Path],
    directory: Path,
    errors: IO[str] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        command,
        bufsize=0,
        cwd=directory,
        env={**inherited(), **(variables or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def run_step(trial: Trial, step: str, store: Store, url: str, directory: Path) -> Result:
    count = trial.scenario.counts[trial.driver]
    variant = [trial.scenario.variant] if trial.scenario.variant else []
    command = [*trial.driver.command, step, url, str(count), *variant]
    log = directory / "stderr.log"
    # What earlier steps left to write must not be charged to this one's syncs.
    os.sync()
    earlier = store.requests()
    with log.open("w") as errors, running(command, directory, errors, store.variables()) as driver:
        try:
            output, _ = driver.communicate(timeout=STEP_TIMEOUT_SECONDS)
            if driver.returncode == 0:
                return Result(**json.loads(output), requests=store.requests() - earlier)
            failure = f"ended with status {driver.returncode}"
        except subprocess.TimeoutExpired:
            failure = f"took more than {STEP_TIMEOUT_SECONDS} s"
    sys.exit(f"{trial}: {step} {failure}\n{log.read_text(errors='replace')[-2000:]}")


def run_trial(trial: Trial, store: Store) -> Result:
    with store.fresh(direct=trial.driver.role is Role.RAW) as (url, directory):
        if trial.scenario.fill:
            with store.outage() if trial.scenario.fill_in_outage else nullcontext():
                run_step(trial, trial.scenario.fill, store, url, directory)
            store.settle()
        return run_step(trial, trial.scenario.step, store, url, directory)


def run_alternated(trials: Sequence[Trial], store: Store, runs: int | None) -> Results:
    """Each round runs every trial once, so that a slow spell of the machine falls on all alike."""
    results: dict[Trial, list[Result]] = {trial: [] for trial in trials}
    rounds = runs or max(trial.scenario.runs for trial in trials)
    for run in range(rounds):
        due = [trial for trial in trials if run < (runs or trial.scenario.runs)]
        for trial in due if run % 2 == 0 else reversed(due):
            result = run_trial(trial, store)
            results[trial].append(result)
            took = f"{result.messages:,} in {result.seconds:.3f} s"
            print(f"[{run + 1}/{rounds}] {trial}: {took}", file=sys.stderr)
    return results


def run_all(trials: Sequence[Trial], runs: int | None) -> tuple[Results, list[str]]:
    """One back end after another, so that only its servers run. Also names the servers."""
    results: dict[Trial, Sequence[Result]] = {}
    servers = []
    for backend in dict.fromkeys(trial.backend for trial in trials):
        with ExitStack() as stack:
            store = backend.store(stack)
            own = [trial for trial in trials if trial.backend is backend]
            results.update(run_alternated(own, store, runs))
        if store.version:
            servers.append(store.version)
    return results, servers
