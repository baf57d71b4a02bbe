"""Decide what counts against a node. Being a victim does not, nor does a user's bug."""

from ..model.attribution import SCHEMA_VERSION, Attribution
from ..model.health import Mark
from ..model.observation import Observation
from ..rules.ruleset import Ruleset
from .domains import is_domain_fault
from .failures import first_fault_at, happened_at
from .findings import finding
from .places import Places
from .sighting import Sighting

FAULTY = 1.0
# One of several rivals, or a cause that says only where to look.
DOUBTFUL = 0.6
# A fault that jobs survive, such as a link that flaps; and errors that were corrected.
PASSING, WARNING = 0.3, 0.15
_MAX_NODES = 256


def is_worth_a_mark(seen: Observation) -> bool:
    meaning = seen.meaning
    is_warning = meaning.role == "notice" and meaning.cause is not None and "usual" not in meaning.tags
    return is_warning or (meaning.role == "fault" and "needs_job" not in meaning.traits)


def mark_of_sighting(
    cluster: str, node: str, seen: Observation, holders: list[str], now: float, ruleset: Ruleset
) -> Mark:
    sighting, meaning, at = Sighting(seen), seen.meaning, seen.at or now
    return Mark(
        schema=SCHEMA_VERSION,
        key=f"{cluster} {node} {meaning.rule} {seen.fields.get('pci') or seen.fields.get('device') or ''} {at:.0f}",
        kind="fault" if meaning.role == "fault" else "warning",
        cluster=cluster,
        nodes=[node],
        at=min(at, now),
        finding=finding([sighting], [sighting], Places([], [])),
        workloads=holders,
        weight=_weight(seen, ruleset, is_held=bool(holders)),
    )


def _weight(seen: Observation, ruleset: Ruleset, *, is_held: bool) -> float:
    meaning = seen.meaning
    is_victims = "nvlink-secondary" in meaning.tags or "witness" in meaning.traits
    if is_victims or ruleset.action(meaning.rule, meaning.cause) in (None, "inspect"):
        return 0.0
    if meaning.role != "fault":
        return WARNING
    # A link has two ends, and under a job a peer's failure can show as one's own. There the verdict decides.
    if is_held and (meaning.cause or "").startswith("nvlink/"):
        return 0.0
    return FAULTY if meaning.fatal else PASSING


def marks_of_verdict(verdict: Attribution) -> list[Mark]:
    """One for the attempt, which may have no nodes and so take back an earlier one; and one for each lost replica."""
    job, advice = verdict.workload, verdict.advice
    blamed = {each.node for each in advice.nodes} if advice.owner != "user" and not verdict.superseded_by else set()
    lead = next((each for each in verdict.causes if blamed.intersection(each.nodes) or is_domain_fault(each)), None)
    is_sure = all(each.action != "inspect" for each in advice.nodes)
    if lead and is_domain_fault(lead) and not verdict.superseded_by:
        blamed = set(lead.nodes)
    spells = [("", lead, sorted(blamed), first_fault_at(verdict) or happened_at(verdict), is_sure)]
    if verdict.lost_replicas and verdict.outcome == "running":
        spells = [("", None, [], happened_at(verdict), False)]
    spells += [
        (
            f" {each.replica} {each.lost_at.timestamp():.0f}",
            each.root_cause,
            [node.node for node in each.advice.nodes],
            each.lost_at,
            True,
        )
        for each in verdict.lost_replicas
    ]
    return [
        Mark(
            schema=SCHEMA_VERSION, key=f"verdict {verdict.id}{suffix}", kind="verdict", cluster=job.cluster,
            nodes=nodes[:_MAX_NODES], at=at.timestamp(), finding=found, workloads=[job.id],
            weight=FAULTY if sure else DOUBTFUL, domain=found.domain if found else None,
        )
        for suffix, found, nodes, at, sure in spells
    ]  # fmt: skip


def repair_mark(cluster: str, name: str, now: float) -> Mark:
    """Of a node, or of a domain."""
    return Mark(
        schema=SCHEMA_VERSION, key=f"repair {cluster} {name}", kind="repair", cluster=cluster, nodes=[name], at=now
    )
