"""Search the inputs by running the program, for conditions that pass through tensors or maths that Z3 cannot follow."""

import math
import random
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass

from .protocol import Condition, Number, Outcome, Range, Values

_HALVINGS = 22
_PATIENCE = 14


@dataclass
class Sample:
    inputs: Values
    # By site, then rank.
    conditions: dict[str, dict[int, Condition]]
    steps_by_rank: tuple[int, ...]

    @classmethod
    def of(cls, inputs: Values, outcome: Outcome) -> "Sample":
        conditions: dict[str, dict[int, Condition]] = {}
        for each in outcome.conditions:
            conditions.setdefault(each.site, {})[each.rank] = each
        return cls(inputs, conditions, tuple(outcome.steps_by_rank))

    def course(self, site: str | None) -> Hashable:
        """How every rank fared at that site; or, of no site, how much each communicated."""
        if site is None:
            return self.steps_by_rank
        return tuple(
            (rank, each.true, each.false, *each.signs) for rank, each in sorted(self.conditions.get(site, {}).items())
        )

    def distance(self, site: str, wanted: bool, ranks: Sequence[int] | None) -> float:
        """From the condition coming out as wanted on all those ranks, or with none given on any. Zero if it did."""
        own = self.conditions.get(site, {})
        distances = [_branch_distance(own.get(rank), wanted) for rank in ranks or own]
        return sum(distances) if ranks else min(distances, default=_branch_distance(None, wanted))


# Proposes inputs, and is told what came of them.
Strategy = Generator[Values, Sample, None]


def _branch_distance(condition: Condition | None, wanted: bool) -> float:
    if condition is None:
        return 2.0
    if condition.true if wanted else condition.false:
        return 0.0
    nearest = condition.nearest_false if wanted else condition.nearest_true
    return 1.0 if nearest is None else 1e-9 + 1 - 1 / (1 + math.log1p(nearest))


class Space:
    def __init__(self, ranges: Sequence[Range], chance: random.Random) -> None:
        self.ranges, self._chance = ranges, chance

    @property
    def size(self) -> float:
        return math.prod(
            each.high - each.low + 1 if each.is_integer or each.low == each.high else math.inf for each in self.ranges
        )

    def middle(self) -> Values:
        return {each.name: _within(each, (each.low + each.high) / 2) for each in self.ranges}

    def nth(self, number: int) -> Values:
        """Of a space that can be counted."""
        values = {}
        for each in self.ranges:
            number, offset = divmod(number, int(each.high - each.low) + 1)
            values[each.name] = each.low + offset
        return values

    def uniform(self) -> Values:
        return {each.name: self._anywhere(each) for each in self.ranges}

    def varied(self) -> Values:
        """Programs change their ways by orders of magnitude, and at the ends of a range."""
        values = {}
        for each in self.ranges:
            style, width = self._chance.random(), each.high - each.low
            if style < 0.15:
                values[each.name] = _within(each, self._chance.choice((each.low, each.high)))
            elif style < 0.45:
                least = max(each.low if each.low > 0 else 1 if each.is_integer else 0, width / 1e5) or 1
                values[each.name] = _within(
                    each, each.low - least + least * (1 + width / least) ** self._chance.random()
                )
            else:
                values[each.name] = self._anywhere(each)
        return values

    def near(self, inputs: Values, scale: float) -> Values:
        moved, chance = dict(inputs), self._chance
        for each in self.ranges if chance.random() < 0.5 else [chance.choice(self.ranges)]:
            value = inputs[each.name]
            width = abs(value) * 2 if value and chance.random() < 0.4 else each.high - each.low
            shift = chance.gauss(0, scale * width)
            moved[each.name] = _within(
                each, value + (math.copysign(max(abs(shift), 1), shift) if each.is_integer else shift)
            )
        return moved

    def between(self, one: Values, other: Values) -> Values | None:
        middle = {each.name: _within(each, (one[each.name] + other[each.name]) / 2) for each in self.ranges}
        if middle not in (one, other):
            return middle
        differing = [name for name in one if one[name] != other[name]]
        return one | {differing[0]: other[differing[0]]} if len(differing) > 1 else None

    def _anywhere(self, limits: Range) -> Number:
        if limits.is_integer:
            return self._chance.randint(int(limits.low), int(limits.high))
        return _within(limits, self._chance.uniform(limits.low, limits.high))


def _within(limits: Range, value: float) -> Number:
    # Few digits, so that a report reads well.
    value = round(value) if limits.is_integer else float(f"{value:.9g}")
    return (
        min(max(value, limits.low), limits.high)
        if limits.is_integer
        else float(min(max(value, limits.low), limits.high))
    )


def cross_boundary(space: Space, site: str | None, samples: Sequence[Sample], chance: random.Random) -> Strategy:
    """Halve the way between two inputs that fare differently.

    Ranks whose data differ change course at slightly different places, and between those they disagree.
    """
    near = chance.choice(samples)
    others = [each for each in chance.sample(samples, min(len(samples), 50)) if each.course(site) != near.course(site)]
    if not others:
        return
    far = others[0]
    for _ in range(_HALVINGS):
        if (inputs := space.between(near.inputs, far.inputs)) is None:
            return
        middle = yield inputs
        if middle.course(site) == near.course(site):
            near = middle
        elif middle.course(site) == far.course(site) or chance.random() < 0.5:
            far = middle
        else:
            near = middle


def minimise(
    space: Space, distance: Callable[[Sample], float], samples: Sequence[Sample], chance: random.Random
) -> Strategy:
    """A (1+1) evolution strategy from one of the best inputs so far, which repeats a move while that pays."""
    ranked = sorted(samples[-400:], key=distance)
    best, scale, failures = ranked[min(int(chance.expovariate(0.4)), len(ranked) - 1)], 0.12, 0
    move: Values | None = None
    while failures < _PATIENCE and distance(ranked[0]) > 0 and distance(best) > 0:
        if move:
            inputs = {each.name: _within(each, best.inputs[each.name] + 1.5 * move[each.name]) for each in space.ranges}
        else:
            inputs = space.near(best.inputs, scale)
        tried = yield inputs
        if distance(tried) < distance(best):
            move = {name: value - best.inputs[name] for name, value in inputs.items()}
            best, scale, failures = tried, min(scale * 1.3, 0.3), 0
        else:
            move, scale, failures = None, scale * 0.8, failures + 1
