"""Read Slurm's topology.conf: a tree of switches, or blocks."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from ..model.errors import FirstfaultError, UnusableRecord
from ..model.names import expand_hosts
from ..model.topology import Area, Topology
from .decoding import read_text


def read_topology(path: Path) -> Topology:
    members: dict[Area, frozenset[str]] = {}
    children: dict[Area, tuple[str, ...]] = {}
    for number, line in _statements(read_text(path)):
        values = {key.lower(): value.strip('"') for key, value in re.findall(r"(\w+)\s*=\s*(\S+)", line)}
        name = values.get("switchname") or values.get("blockname")
        if name is None and "blocksizes" in values:
            continue
        if name is None:
            raise FirstfaultError(f"{path}:{number}: expected SwitchName=... or BlockName=..., as in topology.conf.")
        area = Area("switch" if "switchname" in values else "block", name)
        try:
            if "switches" in values:
                children[area] = expand_hosts(values["switches"])
            elif "nodes" in values:
                members[area] = frozenset(expand_hosts(values["nodes"]))
        except UnusableRecord as problem:
            raise FirstfaultError(f"{path}:{number}: {problem}.") from None
    if not members:
        raise FirstfaultError(f"{path} names no switch or block that has nodes.")
    leaves = frozenset(members)
    _add_upper_switches(members, children, path)
    return Topology(members, leaves)


def _statements(text: str) -> list[tuple[int, str]]:
    statements: list[tuple[int, str]] = []
    continued = False
    for number, whole in enumerate(text.splitlines(), 1):
        line = whole.partition("#")[0].rstrip()
        if continued:
            number, before = statements.pop()
            line = before + line.lstrip(" \t" if before.endswith(",") else "")
        if line:
            statements.append((number, line.removesuffix("\\")))
        continued = line.endswith("\\")
    return statements


def _add_upper_switches(members: dict[Area, frozenset[str]], children: dict[Area, tuple[str, ...]], path: Path) -> None:
    # A list of switches is expanded as hosts are, and so comes back in their spelling.
    by_name = {area.name.lower().partition(".")[0]: area for area in (*members, *children) if area.kind == "switch"}
    if unknown := next((name for names in children.values() for name in names if name not in by_name), None):
        raise FirstfaultError(f"{path} lists the switch {unknown!r}, and does not define it.")
    below = {area: [by_name[name] for name in names] for area, names in children.items()}
    try:
        for area in TopologicalSorter(below).static_order():
            members.setdefault(area, frozenset().union(*(members[each] for each in below.get(area, ()))))
    except CycleError as error:
        raise FirstfaultError(f"{path} puts the switch {error.args[1][0].name!r} below itself.") from None
