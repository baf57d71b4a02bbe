"""Ask Z3 for inputs that take a path up to some constraint, and then another way."""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Literal

import z3

from .protocol import Constraint, Range, Term, Values

# Z3's own measure of work, so that an answer does not depend on the machine's speed; and a time, for safety.
EFFORT = 150_000
_TIMEOUT_MS = 3000

Answer = Values | Literal["impossible", "unsolved"]


def _real(number: Any) -> Any:
    return z3.ToReal(number) if number.is_int() else number


def _floor(number: Any) -> Any:
    return number if number.is_int() else z3.ToInt(number)


def _floordiv(left: Any, right: Any) -> Any:
    if left.is_int() and right.is_int():  # Z3 rounds so that the remainder is positive, and Python rounds down
        return z3.simplify(z3.If(right > 0, left / right, -left / -right))
    return z3.ToReal(z3.ToInt(_real(left) / _real(right)))


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": lambda left, right: _real(left) / _real(right),
    "floordiv": _floordiv,
    "mod": lambda left, right: left - right * _floordiv(left, right),
    "min": lambda left, right: z3.If(left <= right, left, right),
    "max": lambda left, right: z3.If(left >= right, left, right),
    "neg": lambda number, _: -number,
    "abs": lambda number, _: z3.If(number < 0, -number, number),
    "floor": lambda number, _: _floor(number),
    "ceil": lambda number, _: -_floor(-number),
    "round": lambda number, _: _floor(_real(number) + z3.Q(1, 2)),
    "int": lambda number, _: z3.If(number < 0, -_floor(-number), _floor(number)),
    "float": lambda number, _: _real(number),
}


class Path:
    """The constraints of one run."""

    def __init__(
        self, ranges: Sequence[Range], inputs: Values, terms: Sequence[Term], constraints: Sequence[Constraint]
    ) -> None:
        self._ranges, self._inputs, self._terms, self.constraints = ranges, inputs, terms, constraints
        self._built: list[Any] = []
        # A digest of each term, and the inputs that it mentions, which are the same from run to run.
        self.digests: list[int] = []
        self._names: list[frozenset[str]] = []
        for name, value, left, right in terms:
            is_leaf = name in ("input", "constant")
            self.digests.append(
                hash((name, repr(value)) if is_leaf else (name, self.digests[left], self.digests[right]))
            )
            self._names.append(
                frozenset([str(value)] * (name == "input")) if is_leaf else self._names[left] | self._names[right]
            )

    def digest(self, constraint: Constraint) -> int:
        return hash((constraint.operator, self.digests[constraint.left], self.digests[constraint.right]))

    def solve(self, index: int, *, on_boundary: bool, effort: int) -> Answer:
        """With the constraint at `index` the other way; or with its sides equal, where off-by-one errors live."""
        target = self.constraints[index]
        variables = {each.name: (z3.Int if each.is_integer else z3.Real)(each.name) for each in self._ranges}
        before = {self.digest(each): each for each in self.constraints[:index]}
        # Inputs that the target cannot affect keep their values, and their constraints are left out.
        names = self._mentions(target)
        while (
            wider := {name for each in before.values() if names & self._mentions(each) for name in self._mentions(each)}
            - names
        ):
            names |= wider
        solver = z3.Solver()
        solver.set(rlimit=effort, timeout=_TIMEOUT_MS)
        for each in self._ranges:
            solver.add(variables[each.name] >= _constant(each.low), variables[each.name] <= _constant(each.high))
        for earlier in before.values():
            if names & self._mentions(earlier):
                solver.add(self._formula(earlier, earlier.operator, variables) == earlier.holds)
        if on_boundary:
            solver.add(self._formula(target, "eq", variables))
        else:
            solver.add(self._formula(target, target.operator, variables) != target.holds)
        if (verdict := solver.check()) != z3.sat:
            return "impossible" if verdict == z3.unsat else "unsolved"
        model = solver.model()
        return self._inputs | {name: _number(model.eval(variables[name], model_completion=True)) for name in names}

    def _mentions(self, constraint: Constraint) -> frozenset[str]:
        return self._names[constraint.left] | self._names[constraint.right]

    def _formula(self, constraint: Constraint, name: str, variables: dict[str, Any]) -> Any:
        return getattr(operator, name)(self._term(constraint.left, variables), self._term(constraint.right, variables))

    def _term(self, place: int, variables: dict[str, Any]) -> Any:
        """Built on demand and without recursion, since a running total is a very deep term."""
        self._built += [None] * (len(self._terms) - len(self._built))
        wanted = [place]
        while wanted:
            name, value, left, right = self._terms[wanted[-1]]
            if self._built[wanted[-1]] is not None:
                wanted.pop()
            elif name in ("input", "constant"):
                self._built[wanted.pop()] = variables[value] if isinstance(value, str) else _constant(value)
            elif missing := [each for each in (left, right) if self._built[each] is None]:
                wanted += missing
            else:
                self._built[wanted.pop()] = _OPERATORS[name](self._built[left], self._built[right])
        return self._built[place]


def _constant(value: int | float) -> Any:
    return z3.IntVal(value) if isinstance(value, int) else z3.RealVal(str(Fraction(repr(value))))


def _number(value: Any) -> int | float:
    if z3.is_int_value(value):
        return int(value.as_long())
    return float((value.approx(20) if z3.is_algebraic_value(value) else value).as_fraction())
