"""Pair up the ranks' collectives, sends and receives, and move their data."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ..protocol import thread_name
from .accesses import at
from .scheduler import Clock, Scheduler
from .tensors import Memory, Transfer


@dataclass(frozen=True)
class Channel:
    """One process group, as all its members know it."""

    name: Hashable
    ranks: tuple[int, ...]


@dataclass(eq=False)
class Call:
    """One rank's part in a collective, or one end of a message."""

    what: str
    channel: Channel
    member: int
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    # What must be the same on every rank.
    signature: str = ""
    # The root of a collective, or the other end of a message.
    peer: int | None = None
    tag: int = 0
    thread: int = 0
    site: str = ""
    clock: Clock = field(default_factory=dict)
    is_done: bool = False
    # Another thread of its rank could as well have come first.
    is_unordered: bool = False
    # What came before its end.
    causes: list[Clock] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    partners: dict[int, "Call"] = field(default_factory=dict)
    has_timed_out: bool = False
    # Of its inputs as it began. numpy and autograd write to a tensor unseen.
    contents: list[Any] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{thread_name(self.thread)} calls {self.what}({self.signature}){at(self.site)}"


class Network:
    def __init__(self, scheduler: Scheduler, memory: Memory) -> None:
        self.scheduler, self._memory = scheduler, memory
        self._rounds: defaultdict[Channel, list[dict[int, Call]]] = defaultdict(list)
        self._posted: defaultdict[tuple[Channel, int], list[Call]] = defaultdict(list)
        self._sends: list[Call] = []
        self._receives: list[Call] = []
        self._open_mailboxes: set[Hashable] = set()

    def can_matter(self, subject: Hashable) -> bool:
        """Only where a receive takes any sender does the order of different ranks' sends."""
        return not (isinstance(subject, tuple) and subject[0] == "mailbox") or subject in self._open_mailboxes

    def collective(self, call: Call, exchange: Callable[[list[Call]], None]) -> Call:
        """Each rank's nth collective on a group meets the others' nth."""
        scheduler, earlier = self.scheduler, self._posted[call.channel, call.member]
        self._post(call, ("queue", call.channel, call.member))
        call.is_unordered = any(
            not scheduler.current.knows(each.thread, each.clock[each.thread]) for each in earlier[-8:]
        )
        rounds = self._rounds[call.channel]
        if len(earlier) == len(rounds):
            rounds.append({})
        call.partners = calls = rounds[len(earlier)]
        earlier.append(call)
        for other in calls.values():
            is_swapped = other.site != call.site and (call.is_unordered or other.is_unordered)
            if (other.what, other.signature) != (call.what, call.signature) or is_swapped:
                self.mismatch(other, call, " Two threads of one rank share the group, in no fixed order." * is_swapped)
        calls[call.member] = call
        if len(calls) == len(call.channel.ranks):
            members = [calls[member] for member in sorted(calls)]
            with torch._C.DisableTorchFunction(), torch.no_grad():
                self._check_unchanged(members)
                exchange(members)
            for each in members:
                # Where there is a root, the others hear only from it.
                heard = members if each.peer in (None, each.member) else [members[each.peer or 0]]
                each.is_done, each.causes = True, [other.clock for other in heard]
        else:
            call.contents = _contents(call)
        return call

    def send(self, call: Call) -> Call:
        self._post(
            call, ("queue", call.channel, call.member, call.peer, call.tag), ("mailbox", call.channel, call.peer)
        )
        call.contents = _contents(call)
        self._sends.append(call)
        self._deliver()
        return call

    def receive(self, call: Call) -> Call:
        if call.peer is None:
            self._open_mailboxes.add(("mailbox", call.channel, call.member))
        self._post(call, ("inbox", call.channel, call.member, call.peer, call.tag))
        self._receives.append(call)
        self._deliver()
        return call

    def wait(self, call: Call, timeout: float | None = None) -> bool:
        if not self.scheduler.step(
            f"wait for {call.what}", until=lambda: call.is_done, timeout=timeout, why=lambda: _absent(call)
        ):
            call.has_timed_out = True
            return False
        self._settle(call)
        if call.what == "barrier":  # it also waits for the group's earlier work
            for each in self._posted[call.channel, call.member][-64:]:
                if each.is_done and each.transfers:
                    self._settle(each)
        return True

    def has_finished(self, call: Call) -> bool:
        self.scheduler.look("is_completed", ("queue", call.channel, call.member))
        if call.is_done:
            self._settle(call)
        return call.is_done

    def unanswered(self) -> str | None:
        """A collective that some rank began, never waited for, and others never joined."""
        calls = (
            each for posted in self._posted.values() for each in posted if not (each.is_done or each.has_timed_out)
        )
        return next((f"{str(each).capitalize()}, and ends still waiting{_absent(each)}." for each in calls), None)

    def _post(self, call: Call, *subjects: Hashable) -> None:
        scheduler = self.scheduler
        scheduler.step(call.what, [(each, "write") for each in subjects])
        call.transfers = self._memory.lend(call.inputs, call.outputs, call.what)
        call.thread, call.site, call.clock = scheduler.current.number, scheduler.site(), scheduler.current.publish()

    def _check_unchanged(self, calls: list[Call]) -> None:
        for call in calls:
            if call.contents and not all(map(torch.equal, call.contents, _contents(call))):
                self.scheduler.fail("race", f"A race on a tensor: {call}, and changes the tensor before waiting.")
            call.contents = []

    def _settle(self, call: Call) -> None:
        for clock in call.causes:
            self.scheduler.current.learn(clock)
        self._memory.transfers[:] = [each for each in self._memory.transfers if each not in call.transfers]
        call.transfers = []

    def _deliver(self) -> None:
        """As in gloo, a send ends only once its receive has been posted."""
        for receive in self._receives:
            for send in self._sends:
                is_for_it = (send.channel, send.peer, send.tag) == (receive.channel, receive.member, receive.tag)
                if is_for_it and receive.peer in (None, send.member):
                    if send.signature != receive.signature:
                        self.mismatch(send, receive, "")
                    with torch._C.DisableTorchFunction(), torch.no_grad():
                        self._check_unchanged([send])
                        fill(receive.outputs[0], send.inputs[0])
                    receive.peer, receive.causes, send.causes = send.member, [send.clock], [receive.clock]
                    receive.is_done = send.is_done = True
                    self._sends.remove(send)
                    self._receives.remove(receive)
                    return

    def mismatch(self, one: Call, other: Call, remark: str) -> None:
        first, second = sorted((one, other), key=lambda each: each.thread)
        self.scheduler.fail("collective_mismatch", f"{str(first)[0].upper()}{str(first)[1:]}, while {second}.{remark}")
        self.scheduler.on_end("finished")


def fill(target: Any, source: Any) -> None:
    """Through `data`, since a real transfer does not count as a change that autograd should know of."""
    target.data.copy_(source.reshape(target.shape))


def _contents(call: Call) -> list[Any]:
    """As bytes, so that NaN equals NaN."""
    with torch._C.DisableTorchFunction():
        plain = (each.detach() for each in call.inputs if type(each) in (torch.Tensor, torch.nn.Parameter))
        return [torch.cat([each.reshape(-1), each.new_empty(0)]).view(torch.uint8) for each in plain if each.numel()]


def _absent(call: Call) -> str:
    ranks = call.channel.ranks
    if call.what in ("send", "recv"):
        return (
            " from any rank"
            if call.peer is None
            else f" {'to' if call.what == 'send' else 'from'} rank {ranks[call.peer]}"
        )
    missing = [str(rank) for member, rank in enumerate(ranks) if member not in call.partners]
    return f" for rank {', '.join(missing)}"
