"""Builds the drivers and runs them, each time on a fresh store."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .model import ROOT, Result, Results, Trial

# Not the system's temporary directory, which is often in memory, where a sync costs nothing.
STORES = ROOT / "build/bench/stores"
STEP_TIMEOUT_SECONDS = 120


def prepare(trials: Sequence[Trial]) -> None:
    # The peers first: a missing toolchain then shows before the longest build.
    for language in sorted({trial.driver.language for trial in trials}, reverse=True):
        built = subprocess.run([ROOT / "benchmarks/prepare", language], stdout=sys.stderr)
        if built.returncode != 0:
            sys.exit(f"could not build the {language} drivers; --driver selects others")


def run_step(trial: Trial, step: str, url: str, directory: Path) -> Result:
    count = trial.scenario.counts[trial.driver]
    variant = [trial.scenario.variant] if trial.scenario.variant else []
    # The empty directory and this keep the user's own settings out of the run.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MAILROOM_", "SPRING_", "CN1_"))
    }
    log = directory / "stderr.log"
    # What earlier steps left to write must not be charged to this one's syncs.
    os.sync()
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*trial.driver.command, step, url, str(count), *variant],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            process_group=0,
        ) as driver,
    ):
        try:
            output, _ = driver.communicate(timeout=STEP_TIMEOUT_SECONDS)
            if driver.returncode == 0:
                return Result(**json.loads(output))
            failure = f"ended with status {driver.returncode}"
        except subprocess.TimeoutExpired:
            failure = f"took more than {STEP_TIMEOUT_SECONDS} s"
        finally:
            if driver.poll() is None:
                os.killpg(driver.pid, signal.SIGKILL)
    sys.exit(f"{trial}: {step} {failure}\n{log.read_text(errors='replace')[-2000:]}")


def run_trial(trial: Trial) -> Result:
    STORES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=STORES) as name, trial.backend.store(Path(name)) as url:
        if trial.scenario.fill:
            run_step(trial, trial.scenario.fill, url, Path(name))
        return run_step(trial, trial.scenario.step, url, Path(name))


def run_alternated(trials: Sequence[Trial], runs: int) -> Results:
    """Each round runs every trial once, so that a slow spell of the machine falls on all alike."""
    results: dict[Trial, list[Result]] = {trial: [] for trial in trials}
    for run in range(runs):
        for trial in trials if run % 2 == 0 else reversed(trials):
            result = run_trial(trial)
            results[trial].append(result)
            took = f"{result.messages:,} in {result.seconds:.3f} s"
            print(f"[{run + 1}/{runs}] {trial}: {took}", file=sys.stderr)
    return results
