"""Which switches and blocks each node hangs under."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct


class Area(Struct, frozen=True):
    """A part of the cluster that can fail as one."""

    kind: Literal["switch", "block"]
    name: str


@dataclass
class Topology:
    members: Mapping[Area, frozenset[str]] = field(default_factory=dict)
    # Those that name their nodes, and not other switches.
    leaves: Collection[Area] = ()

    def __post_init__(self) -> None:
        self._leaves_of: dict[str, list[Area]] = {}
        for area in self.leaves:
            for node in self.members[area]:
                self._leaves_of.setdefault(node, []).append(area)

    def leaves_of(self, nodes: Collection[str]) -> set[Area]:
        return {area for node in nodes for area in self._leaves_of.get(node, ())}

    def shared_by(self, nodes: Collection[str]) -> Area | None:
        """The smallest area that holds them all. The root of a tree holds everything, and so says nothing."""
        holding = [area for area, members in self.members.items() if members.issuperset(nodes)]
        area = min(holding, key=lambda area: len(self.members[area]), default=None) if nodes else None
        return area if area and (area in self.leaves or len(self.members[area]) < len(self._leaves_of)) else None
