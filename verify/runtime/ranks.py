"""Let ranks that share a process each believe that it has its own: modules, variables, random numbers and groups."""

import importlib._bootstrap as bootstrap
import os
import random
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d

from .patching import replace

_WORLD_TABLES = (
    "pg_map",
    "pg_names",
    "pg_group_ranks",
    "pg_backend_config",
    "tags_to_pg",
    "pg_to_tag",
    "pg_coalesce_state",
)
_FIRST_PID = 4_000_000


@dataclass
class _Process:
    environment: dict[bytes, bytes]
    world: Any
    folder: str
    modules: dict[str, ModuleType] = field(default_factory=dict)
    # A rank can be halfway through importing a module when another imports its own copy.
    import_locks: dict[str, Any] = field(default_factory=dict)
    generators: tuple[Any, ...] | None = None


class Ranks:
    def __init__(self, world_size: int, own_modules: Collection[str]) -> None:
        self._own_modules, self._current = own_modules, 0
        self._processes = [self._process(rank, world_size) for rank in range(world_size)]
        replace(os, getpid=lambda: _FIRST_PID + self._current)

    def _process(self, rank: int, size: int) -> _Process:
        told = {
            "RANK": rank, "LOCAL_RANK": rank, "ROLE_RANK": rank, "GROUP_RANK": 0, "WORLD_SIZE": size,
            "LOCAL_WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500, "TORCHELASTIC_RUN_ID": "verify",
            "TORCHELASTIC_RESTART_COUNT": 0,
        }  # fmt: skip
        environment = dict(os.environb) | {name.encode(): str(value).encode() for name, value in told.items()}
        tables: dict[str, Any] = {name: {} for name in _WORLD_TABLES}
        return _Process(environment, SimpleNamespace(default_pg=None, group_count=0, comms=[], **tables), os.getcwd())  # noqa: PTH109

    def switch(self, old: int, new: int) -> None:
        numpy = sys.modules.get("numpy.random")
        if old >= 0:
            leaving = self._processes[old]
            leaving.modules = {name: sys.modules.pop(name) for name in self._own_modules if name in sys.modules}
            leaving.generators = torch.default_generator.get_state(), random.getstate(), numpy and numpy.get_state()
            leaving.folder = os.getcwd()  # noqa: PTH109
        process, self._current = self._processes[new], new
        sys.modules.update(process.modules)
        os.chdir(process.folder)
        replace(os.environ, _data=process.environment)
        replace(c10d, _world=process.world)
        replace(bootstrap, _module_locks=process.import_locks)
        # Unseeded ranks differ from one another, as real ones do, but not from run to run.
        of_torch, of_python, of_numpy = process.generators or (None, None, None)
        torch.default_generator.set_state(of_torch) if of_python else torch.default_generator.manual_seed(1000 + new)
        random.setstate(of_python) if of_python else random.seed(1000 + new)
        if numpy:
            numpy.set_state(of_numpy) if of_numpy else numpy.seed(1000 + new)
