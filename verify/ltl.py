"""Linear temporal logic over a finished trace of named events."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..model.errors import FirstfaultError

MAX_FORMULA_CHARS = 400
_TOKEN = re.compile(r"->|&&|\|\||[A-Za-z_][\w.]*(?:@\d+)?|\S")
_UNARY = ("!", "G", "F", "X")
# The loosest first.
_BINARY = (("->",), ("|", "||"), ("&", "&&"), ("U", "W"))

# A name and a rank.
Event = tuple[str, int]


@dataclass(frozen=True)
class Formula:
    # An operator, or with no operands an event: `save`, or `save@0` on one rank.
    word: str
    operands: tuple["Formula", ...] = ()

    @property
    def atoms(self) -> set[str]:
        own = set() if self.operands or self.word in ("true", "false") else {self.word}
        return own.union(*(each.atoms for each in self.operands))

    @property
    def names(self) -> set[str]:
        return {each.partition("@")[0] for each in self.atoms}

    @property
    def spans_ranks(self) -> bool:
        """If no event names a rank, the formula is about each rank's own events."""
        return any("@" in each for each in self.atoms)

    def holds(self, trace: Sequence[Event]) -> bool:
        """The trace is cut down to the formula's own events, so `X` means the next of those."""
        atoms = self.atoms
        return self._along([each for each in trace if not atoms.isdisjoint(_spellings(each))])[0]

    def _along(self, trace: Sequence[Event]) -> list[bool]:
        """Its truth at each position, and then past the end."""
        if not self.operands:
            return [self.word == "true" or self.word in _spellings(each) for each in trace] + [self.word == "true"]
        left, right = self.operands[0]._along(trace), self.operands[-1]._along(trace) if self.operands[1:] else []
        if self.word == "!":
            return [not each for each in left]
        if self.word == "X":
            return [*left[1:-1], False, False][: len(left)]
        if self.word in _PLAIN:
            return list(map(_PLAIN[self.word], left, right))
        always, never = [True] * len(left), [False] * len(left)
        stays, goal = {"G": (left, never), "F": (always, left)}.get(self.word, (left, right))
        truths = [self.word in ("G", "W")]
        for position in reversed(range(len(trace))):
            truths.append(goal[position] or (stays[position] and truths[-1]))
        return truths[::-1]


_PLAIN: dict[str, Callable[[bool, bool], bool]] = {
    "->": lambda one, other: not one or other,
    "|": lambda one, other: one or other,
    "&": lambda one, other: one and other,
}


def parse(text: str) -> Formula:
    tokens = _TOKEN.findall(text)[::-1]

    def refuse(wanted: str) -> FirstfaultError:
        found = repr(tokens[-1]) if tokens else "its end"
        return FirstfaultError(f"Cannot read the property {text[:80]!r}: expected {wanted} at {found}.")

    def binary(level: int) -> Formula:
        if level == len(_BINARY):
            return unary()
        left = binary(level + 1)
        if tokens and tokens[-1] in _BINARY[level]:
            word = tokens.pop()
            return Formula(word if word == "->" else word[0], (left, binary(level)))
        return left

    def unary() -> Formula:
        if tokens and tokens[-1] in _UNARY:
            return Formula(tokens.pop(), (unary(),))
        if tokens and tokens[-1] == "(":
            tokens.pop()
            inner = binary(0)
            if tokens[-1:] != [")"]:
                raise refuse("')'")
            tokens.pop()
            return inner
        if not tokens or tokens[-1] in _BINARY[-1] or not tokens[-1][0].isidentifier():
            raise refuse("an event")
        return Formula(tokens.pop())

    if len(text) > MAX_FORMULA_CHARS or text.count("(") > 50:
        raise FirstfaultError(f"A property may have {MAX_FORMULA_CHARS} characters, and 50 brackets.")
    formula = binary(0)
    if tokens:
        raise refuse("an operator")
    return formula


def _spellings(event: Event) -> tuple[str, str]:
    return event[0], f"{event[0]}@{event[1]}"
