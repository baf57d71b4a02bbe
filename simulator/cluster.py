"""The simulated machines: eight-GPU servers, and racks of 18 four-GPU trays."""

import random
from dataclasses import dataclass

TRAYS_PER_RACK = 18
NODES_PER_SWITCH = 8
_SERVER_GPUS = tuple(f"0000:{bus}:00" for bus in ("1b", "43", "52", "61", "9d", "c3", "d1", "df"))
_TRAY_GPUS = tuple(f"{domain}:01:00" for domain in ("0008", "0009", "0018", "0019"))


@dataclass(eq=False)
class Node:
    name: str
    address: str
    gpus: tuple[str, ...]
    is_tray: bool
    switch: int
    # How far its clock is ahead.
    skew: float
    # When each half of its GPUs is next free. Small jobs take one half, and so share the node.
    free_at: list[float]
    rack: int = 0


@dataclass(frozen=True)
class Rank:
    number: int
    node: Node
    gpu: int
    pid: int

    @property
    def pci(self) -> str:
        return self.node.gpus[self.gpu]


def build_nodes(count: int, max_skew: float, start: float, chance: random.Random) -> list[Node]:
    """Up to half are trays, in whole racks."""
    trays = count // 2 // TRAYS_PER_RACK * TRAYS_PER_RACK
    nodes = []
    for index in range(count):
        is_tray = index < trays
        name = f"tray{index + 1:05}" if is_tray else f"gpu{index - trays + 1:05}"
        address = f"10.{20 + index // 62500}.{index // 250 % 250}.{index % 250 + 1}"
        gpus, skew = _TRAY_GPUS if is_tray else _SERVER_GPUS, chance.uniform(-max_skew, max_skew)
        nodes.append(
            Node(
                name,
                address,
                gpus,
                is_tray,
                index // NODES_PER_SWITCH,
                skew,
                [start, start],
                1 + index // TRAYS_PER_RACK,
            )
        )
    return nodes
