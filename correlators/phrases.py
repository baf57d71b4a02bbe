"""The words that every view of a verdict shares: terminal, Markdown, alerts and the web page."""

from collections.abc import Iterator
from datetime import datetime

from ..model.attribution import Advice, Attribution, Finding
from .wording import headline

_OUTCOMES = {
    "running": "is running",
    "succeeded": "succeeded",
    "failed": "failed",
    "cancelled": "was cancelled",
    "preempted": "was preempted",
    "timed_out": "reached its time limit",
    "unknown": "has no ending in these logs",
}
_ACTIONS = {"reset_gpu": "Reset the GPU on", "reboot": "Reboot", "drain": "Drain", "inspect": "Inspect"}


def whose(attribution: Attribution) -> str:
    match attribution.sub_domain, attribution.advice.owner:
        case "none", _:
            return "Nothing found" if attribution.outcome == "unknown" else "Nothing wrong"
        case "scheduler", _:
            return "The scheduler"
        case "ambiguous" | "unattributed", _:
            return "Cannot tell"
        case _, "operator":
            return "The cluster"
        case "application", "user":
            return "Your code"
        case _, "user":
            return "Your job"
    return "Cannot tell whose"


def job_name(attribution: Attribution) -> str:
    job = attribution.workload
    extras = [job.name, job.attempt and f"attempt {job.attempt}", job.launch and f"restart {job.launch}"]
    listed = ", ".join(str(each) for each in extras if each)
    return f"Job {job.id}" + (f" ({listed})" if listed else "")


def outcome(attribution: Attribution) -> str:
    if attribution.outcome == "running" and attribution.stalled_since:
        return f"has been stalled since {attribution.stalled_since:%F %T} UTC"
    early = attribution.outcome == "running" and attribution.sub_domain != "none"
    return "is still running (early verdict)" if early else _OUTCOMES[attribution.outcome]


def gpus(finding: Finding) -> Iterator[str]:
    for device in finding.devices[:4]:
        index = None if device.index is None else str(device.index)
        yield " ".join(filter(None, ("GPU", index, device.pci and f"({device.pci})")))


def devices(finding: Finding) -> Iterator[str]:
    yield from gpus(finding)
    if "frame" in finding.details:
        yield f"at {finding.details['frame']}"


def in_order(attribution: Attribution, max_symptoms: int) -> list[Finding]:
    """Causal order stands where there are no stamps; the findings that have one go in the order of their stamps."""
    findings = [*attribution.causes, *attribution.symptoms[:max_symptoms]]
    dated = [each for each in findings if each.first_at]
    in_time = iter(sorted(dated, key=lambda each: _clock(each.first_at, "%F %T")))
    return [next(in_time) if each.first_at else each for each in findings]


def timeline(attribution: Attribution, max_symptoms: int) -> Iterator[tuple[str, str]]:
    """From the first fault to the job's end: a time of day, where one is known, and what happened."""
    findings = in_order(attribution, max_symptoms)
    if not findings:
        return
    for finding in findings:
        yield _clock(finding.first_at), headline(finding)
    if (hidden := len(attribution.symptoms) - max_symptoms) > 0:
        yield "", f"and {hidden} more (see --json)"
    if attribution.outcome not in ("running", "unknown"):
        yield _clock(attribution.workload.ended_at), f"The job {_OUTCOMES[attribution.outcome]}"


def timeline_date(attribution: Attribution) -> str:
    times = [*(each.first_at for each in (*attribution.causes, *attribution.symptoms)), attribution.workload.ended_at]
    first = next(filter(None, times), None)
    return f" ({first:%Y-%m-%d}, UTC)" if first else ""


def node_actions(advice: Advice) -> dict[str, list[str]]:
    actions: dict[str, list[str]] = {}
    for each in advice.nodes:
        actions.setdefault(_ACTIONS[each.action], []).append(each.node)
    return actions


def _clock(time: datetime | None, form: str = "%T") -> str:
    return f"{time:{form}}" if time else ""
