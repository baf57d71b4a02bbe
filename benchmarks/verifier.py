"""Bugs found, time and branch coverage of `firstfault verify` and of its parts, at equal budgets.

usage: make bench-verify PROGRAMS=FOLDER [VERIFY_ARGS='--budget 20 whole random']

FOLDER holds one folder for each program, with buggy.py, fixed.py and expected.json.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from firstfault.verify.directions import Method
from firstfault.verify.prior import Prior, local_ranker
from firstfault.verify.protocol import Range, Subject
from firstfault.verify.runners import LocalRunner
from firstfault.verify.search import Limits, Search

METHODS = {
    "whole": Method(),
    "random": Method(schedules=False, solver=False, stochastic=False),
    "no-z3": Method(solver=False),
    "no-search": Method(stochastic=False),
    "model": Method(),
    "model-awaited": Method(),
    "fixed": Method(),
}


class AwaitedPrior(Prior):
    """The search stands still until the model has answered, so that every choice is the model's."""

    def consider(self, descriptions, state):
        super().consider(descriptions, state)
        while self._is_asking:
            time.sleep(0.01)


def attempt(row, options, folder):
    began, expected = time.monotonic(), json.loads((folder / "expected.json").read_text())
    program = folder / ("fixed.py" if row == "fixed" else "buggy.py")
    ranges = [Range(name, *bounds) for name, bounds in expected["inputs"].items()]
    kind = {"model": Prior, "model-awaited": AwaitedPrior}.get(row)
    prior = kind and kind(local_ranker(options.model), program.read_text())
    with tempfile.TemporaryDirectory() as scratch:
        subject = Subject(
            program=str(program), folder=scratch, world_size=expected["world_size"], arguments=["--dir", "{dir}"]
        )
        with contextlib.closing(LocalRunner(subject)) as runner:
            report = Search(
                subject, ranges, runner, Limits(options.budget), METHODS[row], prior, seed=options.seed,
                witness_path=Path(scratch, "witness.json"), began=began,
            ).run()  # fmt: skip
    kinds = {each.kind for each in report.violations}
    is_found = bool(kinds if row == "fixed" else kinds & {expected["kind"], *expected.get("also", ())})
    return folder.name, is_found, report, bool(prior and prior.answers)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("programs", type=Path)
    parser.add_argument("rows", nargs="*", default=list(METHODS))
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_intermixed_args()
    folders = sorted(path.parent.absolute() for path in options.programs.glob("*/expected.json"))
    print("| method | found | seconds: median, longest | runs | coverage | notes |\n" + "| --- " * 6 + "|")
    for row in options.rows:
        with ProcessPoolExecutor(options.at_once, max_tasks_per_child=1) as pool:
            results = list(pool.map(partial(attempt, row, options), folders))
        reports = [report for _, _, report, _ in results]
        odd = [name for name, is_found, _, _ in results if is_found == (row == "fixed")]
        notes = [f"{'false alarm in' if row == 'fixed' else 'missed'} {', '.join(odd)}"] * bool(odd)
        notes += [f"the model answered in time for {sum(each[3] for each in results)}"] * row.startswith("model")
        seconds = [each.seconds for each in reports]
        print(
            f"| {row} | {sum(each[1] for each in results)} of {len(results)} | {statistics.median(seconds):.1f}, {max(seconds):.1f} "
            f"| {sum(each.runs for each in reports):,} | {statistics.mean(each.coverage.share for each in reports):.0%} | {'; '.join(notes)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
