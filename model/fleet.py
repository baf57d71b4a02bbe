"""Where a fleet's GPU time went: the public contract of `fleet report --json` and the API."""

from typing import Literal

from msgspec import Struct

from .attribution import GpuHours, Time

Grouping = Literal["cause", "owner", "node", "domain", "account"]


class Row(Struct, kw_only=True):
    key: str
    interruptions: int
    lost_gpu_hours: float
    # Of all the hours that were lost.
    lost_share: float | None
    # Only for an account, which has productive hours of its own.
    goodput: float | None


class Period(Struct, kw_only=True):
    start: Time
    goodput: float | None
    lost_gpu_hours: float
    interruptions: int


class CheckpointAdvice(Struct, kw_only=True):
    gpus: int
    cost_seconds: float
    seconds_between_interruptions: float
    interval_seconds: float
    # What is left after writing checkpoints and repeating lost work.
    kept_share: float


class FleetReport(Struct, kw_only=True):
    """Shares are from 0 to 1, and null where there is nothing to divide by."""

    schema: int
    since: Time
    until: Time
    by: Grouping
    attempts: int
    # Attempts whose size, start or end is unknown. They add interruptions, and no hours.
    unmeasured_attempts: int
    gpu_hours: GpuHours
    # Productive hours, of those that are not unknown.
    goodput: float | None
    lost_gpu_hours: float
    interruptions: int
    gpu_hours_between_interruptions: float | None
    # Of the interruptions, those with no single cause.
    unattributed_share: float | None
    rows: list[Row]
    trend: list[Period]
    checkpoint: CheckpointAdvice | None
