"""Compare verdicts with the simulator's ground truth."""

from collections import Counter
from collections.abc import Iterable

from ..model.attribution import Attribution
from .run import Truth


def score(truths: Iterable[Truth], attributions: Iterable[Attribution]) -> Counter[str]:
    """How many attempts got each grade."""
    verdicts: dict[tuple[str, int], Attribution] = {}
    for each in attributions:
        verdicts.setdefault((each.workload.id, each.workload.attempt), each)
    return Counter(grade(truth, verdicts.get((truth.workload, truth.attempt))) for truth in truths)


def grade(truth: Truth, verdict: Attribution | None) -> str:
    if verdict is None:
        return "no verdict"
    named = verdict.causes
    nodes, ranks = ({item for each in named for item in getattr(each, name)} for name in ("nodes", "ranks"))
    hardware_is_sound = all(cause.startswith(("application/", "scheduler/")) for cause in truth.causes)
    if nodes - set(truth.nodes) or (verdict.sub_domain == "hardware" and hardware_is_sound):
        return "wrong blame"
    if {each.cause for each in named} != set(truth.causes):
        return "abstained" if verdict.sub_domain in ("unattributed", "ambiguous") else "wrong cause"
    if nodes != set(truth.nodes) or (truth.ranks and ranks != set(truth.ranks)):
        return "wrong place"
    return "right" if verdict.outcome == truth.outcome else "wrong outcome"
