"""A cell for each node or rank. Runs of like cells are drawn as one, and the blamed are ringed, so any size reads."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

MAX_LABELLED = {"node": 24, "rank": 64}
MAX_RINGS = 12


@dataclass
class Grid:
    noun: str
    count: int
    # Of each state: blamed, hurt and quiet.
    tally: Counter[str]
    blamed: list[str]
    # Whether the verdict lists every place; if not, some that look quiet were not.
    is_whole: bool
    # Each name and state, if they are few enough to be named.
    cells: list[tuple[str, str]]
    columns: int
    rows: int
    paths: dict[str, str]
    rings: list[tuple[float, float]]


def lay_out(noun: str, names: Sequence[str], blamed: Collection[str], hurt: Collection[str], *, is_whole: bool) -> Grid:
    states = ["blamed" if name in blamed else "hurt" if name in hurt else "quiet" for name in names]
    columns = 2 ** math.ceil(math.log2(math.sqrt(2 * max(len(names), 1))))
    paths = {"quiet": "", "hurt": "", "blamed": ""}
    for row, start in enumerate(range(0, len(names), columns)):
        column = 0
        for state, run in groupby(states[start : start + columns]):
            length = len(list(run))
            paths[state] += f"M{column} {row}h{length}v1h-{length}z"
            column += length
    culprits = [index for index, state in enumerate(states) if state == "blamed"]
    is_ringed = len(culprits) <= MAX_RINGS and columns > 16
    return Grid(
        noun=noun,
        count=len(names),
        tally=Counter(states),
        blamed=[names[index] for index in culprits],
        is_whole=is_whole,
        cells=list(zip(names, states, strict=True)) if len(names) <= MAX_LABELLED[noun] else [],
        columns=columns,
        rows=math.ceil(len(names) / columns),
        paths=paths,
        rings=[(each % columns + 0.5, each // columns + 0.5) for each in culprits if is_ringed],
    )
