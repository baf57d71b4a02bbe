"""A process group that runs on the scheduler. torch.distributed and DistributedDataParallel use it as any other."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from .network import Call, Channel, Network, fill
from .patching import replace, wrap
from .scheduler import Scheduler

Tensors = Sequence[Any]
_REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "SUM": torch.add, "AVG": torch.add, "PRODUCT": torch.mul, "MIN": torch.minimum, "MAX": torch.maximum,
    "BAND": torch.bitwise_and, "BOR": torch.bitwise_or, "BXOR": torch.bitwise_xor,
}  # fmt: skip


class Unmodelled(Exception):
    """The program needs something that the runtime cannot stand in for."""


class Work(dist.Work):
    # C++ may hold one after Python has let go of it.
    _kept: list["Work"] = []  # noqa: RUF012

    def __init__(self, network: Network, call: Call) -> None:
        super().__init__()
        self._network, self._call = network, call
        self._kept.append(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._network.wait(self._call, timeout.total_seconds() if timeout else None):
            raise RuntimeError("Operation timed out!")
        return True

    def is_completed(self) -> bool:
        return self._network.has_finished(self._call)

    def get_future(self) -> Any:
        """C++ would wait on an unfinished future where the scheduler cannot see it, so it gets a finished one."""
        is_in_backward = torch._C._current_graph_task_id() != -1
        future = _Future(self)
        return future if self._network.scheduler.is_called_by_program() and not is_in_backward else future.finished()

    def result(self) -> list[Any]:
        return list(self._call.outputs or self._call.inputs)

    def _source_rank(self) -> int | None:
        return self._call.peer

    source_rank = _source_rank


class _Future(torch.futures.Future):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work

    def finished(self) -> "_Future":
        if not super().done():
            self._work.wait()
            self.set_result(self._work.result())
        return self

    def done(self) -> bool:
        return self._work.is_completed() and bool(self.finished())

    def wait(self) -> Any:
        return super(_Future, self.finished()).wait()

    def then(self, callback: Callable[[Any], Any]) -> Any:
        return super(_Future, self.finished()).then(callback)

    def add_done_callback(self, callback: Callable[[Any], Any]) -> None:
        super(_Future, self.finished()).add_done_callback(callback)


class Group(dist.ProcessGroup):
    def __init__(self, network: Network, channel: Channel, member: int, name: str) -> None:
        super().__init__(member, len(channel.ranks))
        self._network, self._channel, self._member, self._name = network, channel, member, name

    def getBackendName(self) -> str:
        return "firstfault"  # told gloo, C++ would go looking for gloo

    def getGroupName(self) -> str:
        return self._name

    def getGroupDesc(self) -> str:
        return self._name

    @property
    def _device_types(self) -> list[Any]:
        return [torch.device("cpu")]

    def shutdown(self) -> None:
        pass

    def _get_backend(self, device: Any) -> Any:
        raise Unmodelled("it asks for a process group's own backend")

    def start(
        self,
        what: str,
        inputs: Tensors,
        outputs: Tensors,
        signature: str,
        exchange: Callable[[list[Call]], None],
        root: int | None = None,
    ) -> Work:
        signature += "" if root is None else f", root {self._channel.ranks[root]}"
        call = Call(what, self._channel, self._member, inputs, outputs, signature, root)
        return Work(self._network, self._network.collective(call, exchange))

    def barrier(self, opts: Any = None) -> Work:
        return self.start("barrier", (), (), "", lambda _: None)

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        self.barrier().wait(timeout)

    def allreduce(self, tensors: Any, opts: Any = None, **_: Any) -> Work:
        tensors, name = _listed(tensors), _reduction(opts)
        return self.start(
            "all_reduce", tensors, tensors, f"{_sizes(tensors)}, {name}", functools.partial(_reduce, name)
        )

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        name, outputs = _reduction(opts), tensors if opts.rootRank == self._member else ()
        return self.start(
            "reduce", tensors, outputs, f"{_sizes(tensors)}, {name}", functools.partial(_reduce, name), opts.rootRank
        )

    def broadcast(self, tensors: Any, opts: Any) -> Work:
        tensors, root = _listed(tensors), getattr(opts, "rootRank", opts)

        def exchange(calls: list[Call]) -> None:
            for call in calls:
                _fill_all(call.outputs, calls[root].inputs)

        return self.start(
            "broadcast", tensors, () if root == self._member else tensors, _sizes(tensors), exchange, root
        )

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs = outputs[0] if isinstance(outputs[0], list) else outputs
        return self.start("all_gather", _listed(inputs), outputs, _sizes(_listed(inputs)), _gather)

    def all_gather_single(self, output: Any, tensor: Any, opts: Any = None) -> Work:
        return self.allgather([self._parts(output)], [tensor])

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        return self.start("gather", inputs, outputs[0] if outputs else (), _sizes(inputs), _gather, opts.rootRank)

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Work:
        def exchange(calls: list[Call]) -> None:
            _fill_all([call.outputs[0] for call in calls], calls[opts.rootRank].inputs)

        return self.start("scatter", inputs[0] if inputs else (), outputs, _sizes(outputs), exchange, opts.rootRank)

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        name = _reduction(opts)

        def exchange(calls: list[Call]) -> None:
            sums = [_reduced(name, [call.inputs[each.member] for call in calls]) for each in calls]
            _fill_all([call.outputs[0] for call in calls], sums)

        return self.start("reduce_scatter", inputs[0], outputs, f"{_sizes(inputs[0])}, {name}", exchange)

    def reduce_scatter_single(self, output: Any, tensor: Any, opts: Any = None) -> Work:
        return self.reduce_scatter([output], [self._parts(tensor)], opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        def exchange(calls: list[Call]) -> None:
            pairs = [(sender, receiver) for sender in calls for receiver in calls]
            for sender, receiver in pairs:
                sent, wanted = _sizes([sender.inputs[receiver.member]]), _sizes([receiver.outputs[sender.member]])
                if sent != wanted:
                    sender.signature, receiver.signature = f"sending it {sent}", f"expecting {wanted}"
                    self._network.mismatch(sender, receiver, "")
            parts = [sender.inputs[receiver.member].clone() for sender, receiver in pairs]
            _fill_all([receiver.outputs[sender.member] for sender, receiver in pairs], parts)

        return self.start("all_to_all", inputs, outputs, "", exchange)

    def all_to_all_single(
        self, output: Any, tensor: Any, output_sizes: list[int], input_sizes: list[int], opts: Any = None
    ) -> Work:
        return self.alltoall(self._parts(output, output_sizes), self._parts(tensor, input_sizes))

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return _all_of([self.all_gather_single(*pair) for pair in zip(outputs, inputs, strict=True)])

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return _all_of([self.reduce_scatter_single(*pair, opts) for pair in zip(outputs, inputs, strict=True)])

    # As earlier releases of torch call them.
    _allgather_base, allgather_into_tensor_coalesced = all_gather_single, all_gather_single_coalesced
    _reduce_scatter_base, reduce_scatter_tensor_coalesced = reduce_scatter_single, reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def send(self, tensors: Tensors, destination: int, tag: int = 0) -> Work:
        call = Call("send", self._channel, self._member, tensors, (), _sizes(tensors), destination, tag)
        return Work(self._network, self._network.send(call))

    def recv(self, tensors: Tensors, source: int | None, tag: int = 0) -> Work:
        call = Call("recv", self._channel, self._member, (), tensors, _sizes(tensors), source, tag)
        return Work(self._network, self._network.receive(call))

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, None, tag)

    def _parts(self, tensor: Any, sizes: Sequence[int] = ()) -> list[Any]:
        if sizes:
            return list(tensor.detach().split(list(sizes)))
        return list(tensor.detach().view(len(self._channel.ranks), tensor.numel() // len(self._channel.ranks)))


def install(scheduler: Scheduler, network: Network, joined: set[int]) -> None:
    """`joined` collects the ranks that have begun to meet the others."""
    generations = Counter[int]()

    def new_group(
        size: int, member: int, ranks: list[int], backend: str, store: Any, group_name: str, *_: Any, **options: Any
    ) -> tuple[Any, Any]:
        rank, world = scheduler.current.rank, c10d._world
        generations[rank] += not ranks
        if ranks and world.default_pg.rank() not in ranks:
            return c10d.GroupMember.NON_GROUP_MEMBER, None
        if "nccl" in str(backend):
            scheduler.unmodelled.add("The nccl backend was run as gloo is: streams and GPUs are not modelled.")
        joined.add(rank)
        group = Group(
            network, Channel((generations[rank], group_name), tuple(ranks or range(size))), member, group_name
        )
        # gloo connects a group's members as it is made.
        group.start("new_group" if ranks else "init_process_group", (), (), "", lambda _: None).wait()
        tag = options.get("pg_tag") or f"ptd:{group_name}"
        world.pg_map[group], world.pg_names[group], world.pg_to_tag[group] = (
            (dist.Backend("gloo"), store),
            group_name,
            tag,
        )
        world.pg_backend_config[group] = "cpu:gloo"
        for each in ("", tag):
            world.tags_to_pg.setdefault(each, []).append(group)
        with contextlib.suppress(RuntimeError):
            c10d._register_process_group(group_name, group)
        return group, store

    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    for name in ("wait_all", "collect_all"):
        wrap(torch.futures, name, lambda original, futures: original([_finished(each) for each in futures]))
    replace(c10d, _new_process_group_helper=new_group)


def _finished(future: Any) -> Any:
    return future.finished() if isinstance(future, _Future) else future


def _listed(tensors: Any) -> Tensors:
    return [tensors] if isinstance(tensors, torch.Tensor) else tensors


def _sizes(tensors: Tensors) -> str:
    if any(each.is_sparse for each in tensors):
        raise Unmodelled("it communicates sparse tensors")
    return ", ".join(f"{each.numel()} {str(each.dtype).removeprefix('torch.')}" for each in tensors)


def _reduction(options: Any) -> str:
    given = getattr(options, "reduceOp", options)
    name = "SUM" if given is None else getattr(given, "op", given).name
    if name not in _REDUCTIONS:
        raise Unmodelled(f"it reduces by {name}")
    return name


def _reduced(name: str, tensors: Tensors) -> Any:
    total = functools.reduce(_REDUCTIONS[name], tensors).clone()
    return total / len(tensors) if name == "AVG" else total


def _reduce(name: str, calls: list[Call]) -> None:
    totals = [
        _reduced(name, [each.reshape(-1) for each in alike])
        for alike in zip(*(call.inputs for call in calls), strict=True)
    ]
    for call in calls:
        _fill_all(call.outputs, totals)


def _gather(calls: list[Call]) -> None:
    parts = [call.inputs[0].clone() for call in calls]
    for call in calls:
        _fill_all(call.outputs, parts)


def _fill_all(targets: Tensors, sources: Tensors) -> None:
    for target, source in zip(targets, sources, strict=True) if targets else ():
        fill(target, source)


def _all_of(works: list[Work]) -> Work:
    for work in works[:-1]:
        work.wait()
    return works[-1]
