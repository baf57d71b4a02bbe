"""One run of the program, in a process that is then thrown away; and the monitors that say what it violated."""

import builtins
import gc
import io
import sys
import textwrap
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace as changed

from ...model.errors import FirstfaultError
from .. import ltl
from ..instrument import RECORDER
from ..protocol import (
    PARENT,
    THINNED,
    THREADS_PER_RANK,
    Failure,
    Kind,
    Outcome,
    Subject,
    Trial,
    command_line,
    thread_name,
)
from . import groups, stores, symbolic, threads
from .accesses import Accesses, at
from .files import Files
from .launching import Launcher
from .loading import Loader
from .network import Network
from .patching import replace
from .ranks import Ranks
from .recorder import Recorder
from .scheduler import MAX_STEPS, Scheduler
from .tensors import Memory

_NEEDS_A_GPU = ("CUDA", "NVIDIA", "cuda")
_STAND_INS = ("groups", "network", "stores", "scheduler", "threads")


@dataclass
class _Raised:
    thread: int
    error: BaseException
    site: str

    @property
    def is_the_runtimes(self) -> bool:
        """Whether the program has asked a stand-in for more than it has."""
        error, folder = self.error, str(Path(__file__).parent)
        if isinstance(error, AttributeError):
            return type(error.obj).__module__.startswith(__package__ or "")
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        is_in_stand_in = files[-1].startswith(folder) and Path(files[-1]).stem in _STAND_INS
        is_about_backend = isinstance(error, RuntimeError) and "backend type" in str(error).lower()
        return is_about_backend or (isinstance(error, TypeError) and is_in_stand_in)

    def __str__(self) -> str:
        text = textwrap.shorten(traceback.format_exception_only(self.error)[-1], 500, placeholder=" ...")
        return f"{thread_name(self.thread).capitalize()} raised {text}{at(self.site)}"


class _Tail(io.TextIOBase):
    """The end of what the program prints to standard error."""

    text = ""

    def write(self, text: str) -> int:
        self.text = (self.text + text)[-1000:]
        return len(text)


class Run:
    def __init__(self, subject: Subject, trial: Trial, folder: str, finish: Callable[[Outcome], NoReturn]) -> None:
        self._subject, self._trial, self._folder, self._finish = subject, trial, folder, finish
        self._formulas = {text: ltl.parse(text) for text in subject.properties}
        named = {name for each in self._formulas.values() for name in each.names}
        shared = {name for each in self._formulas.values() if each.spans_ranks for name in each.names}
        self._loader = Loader(subject)
        self._scheduler = scheduler = Scheduler(trial, self._loader.sources, named, shared)
        self._accesses = Accesses(scheduler)
        self._memory = Memory(scheduler, self._accesses)
        self._network, self._stores = Network(scheduler, self._memory), stores.Stores(scheduler)
        self._files = Files(scheduler, self._accesses, self._memory, folder, self._loader.is_importing_library)
        self._recorder = Recorder(scheduler, self._accesses)
        self._memory.on_call = self._recorder.sized
        self._joined: set[int] = set()
        self._raised: list[_Raised] = []
        self._errors, self._imported = _Tail(), set(sys.modules)

    def start(self, *, launches_itself: bool) -> None:
        scheduler, subject, self._launches_itself = self._scheduler, self._subject, launches_itself
        gc.disable()  # a finaliser could take a step at any moment
        replace(builtins, **{RECORDER: self._recorder})
        replace(
            sys, argv=[subject.program, *command_line(subject, self._trial.inputs, self._folder)], stderr=self._errors
        )
        ranks = Ranks(subject.world_size, self._loader.modules)
        scheduler.on_switch, scheduler.on_end = ranks.switch, self._end
        launcher = Launcher(scheduler, self._loader, ranks, subject.world_size)
        launcher.guarded, launcher.on_launch_by_rank = self._guarded, self._start_again_as_parent
        launcher.install()
        self._loader.install(scheduler, self._trial)
        threads.install(scheduler, self._loader.sources, self._guarded)
        groups.install(scheduler, self._network, self._joined)
        stores.install(self._stores)
        self._files.install()
        for rank in [PARENT] if launches_itself else range(subject.world_size):
            scheduler.spawn(rank, self._guarded(self._loader.run_main))
        scheduler.begin()

    def cut_short(self) -> NoReturn:
        where = f"{thread_name(self._scheduler.current.number)} was still{at(self._scheduler.site_of_current())}"
        self._finish(Outcome(ending="cut", message=f"When its time ran out, {where}; it may loop for ever"))

    def _start_again_as_parent(self) -> NoReturn:
        if self._launches_itself or self._joined:
            raise groups.Unmodelled("a rank starts a process of its own")
        self._finish(Outcome(ending="refused", launches_itself=True))

    def _guarded(self, body: Callable[[], object]) -> Callable[[], None]:
        """The others go on after a thread has raised: what they do next can show that it lost a race."""

        def guarded() -> None:
            thread = self._scheduler.current
            try:
                with self._memory.watching():
                    body()
            except BaseException as error:
                if not (isinstance(error, SystemExit) and (not error.code or thread.number % THREADS_PER_RANK)):
                    frames = [
                        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
                    ]
                    site = next(
                        (f"{path}:{line}" for path, line in reversed(frames) if path in self._loader.sources), ""
                    )
                    self._raised.append(_Raised(thread.number, error, site))

        return guarded

    def _end(self, how: str) -> NoReturn:
        scheduler, recorder = self._scheduler, self._recorder
        refusal = self._refusal(how)
        failure = None if refusal else self._failure(how)
        if failure:
            failure = changed(failure, summary=failure.summary.replace(self._folder, "{dir}"))
        counts = [
            sum(each.steps for each in scheduler.threads.values() if each.rank == rank)
            for rank in range(self._subject.world_size)
        ]
        if any(each % THREADS_PER_RANK for each in scheduler.threads):
            scheduler.unmodelled.add(
                "Of plain Python variables that threads share, only `+=` and checks on the same line are explored."
            )
        if any(map(self._network.can_matter, scheduler.thinned)):
            scheduler.unmodelled.add(THINNED)
        self._finish(
            Outcome(
                ending="refused" if refusal else "violated" if failure else "cut" if how == "cut" else "finished",
                message=refusal
                or (f"It took more than {MAX_STEPS:,} steps; it may loop for ever" if how == "cut" else ""),
                failure=failure,
                choices=[each.thread for each in scheduler.steps],
                reversals=[each for subject, each in scheduler.reversals if self._network.can_matter(subject)],
                identity=hash(tuple(each.past for _, each in sorted(scheduler.threads.items()))),
                steps_by_rank=counts,
                branches=sorted(recorder.branches),
                conditions=list(recorder.conditions.values()),
                terms=symbolic.terms if recorder.constraints else [],
                constraints=recorder.constraints,
                unmodelled=sorted(scheduler.unmodelled),
                events=sorted({each.what for each in scheduler.steps}),
                launches_itself=self._launches_itself,
                sources=sorted(self._loader.sources),
                imports=[
                    name for name in sys.modules if name not in self._imported and name not in self._loader.modules
                ],
            )
        )

    def _refusal(self, how: str) -> str:
        """Why the program could not be run at all, at least with these inputs."""
        for each in self._raised:
            error = each.error
            if isinstance(error, groups.Unmodelled):
                return f"The runtime cannot model it: {error}{at(each.site)}"
            if each.is_the_runtimes:
                return f"The runtime cannot model it: {type(error).__name__}: {error}{at(each.site)}"
            if isinstance(error, FirstfaultError):
                return str(error).rstrip(".")
            if isinstance(error, AssertionError | RuntimeError | AttributeError) and any(
                word in str(error) for word in _NEEDS_A_GPU
            ):
                return f"It needs a GPU, and is run on the CPU. {each}"
            if isinstance(error, ImportError | MemoryError):
                return str(each)
        exits = [each.error for each in self._raised if isinstance(each.error, SystemExit)]
        # Before it has met the other ranks, a program that stops is turning its inputs down.
        has_parent_raised = any(each.thread // THREADS_PER_RANK == PARENT for each in self._raised)
        have_all = len(self._raised) == self._subject.world_size or has_parent_raised
        if have_all and (not self._joined or len(exits) == len(self._raised)):
            said = self._errors.text.strip().rpartition("\n")[2].rstrip(".")
            return f"It exits with {exits[0].code!r}" + f": {said}" * bool(said) if exits else str(self._raised[0])
        stuck = self._scheduler.stuck()
        only_sleep = all(each.pending and each.pending.what in ("sleep", "spin") and not each.polled for each in stuck)
        if how == "stuck" and only_sleep and len({each.rank for each in stuck}) == self._subject.world_size:
            return f"It loops for ever{at(stuck[0].pending.site if stuck[0].pending else '')}"
        return ""

    def _failure(self, how: str) -> Failure | None:
        """The earliest and most telling: a race explains the exception that follows it, and that the hang after it."""
        scheduler = self._scheduler
        if scheduler.failures:
            first, raced = scheduler.failures[0], self._accesses.raced
            is_update = first.kind == "race" and raced and self._accesses.is_updated_by_both(raced[0])
            lost = first.summary.replace("A race on", "A lost update of", 1)
            return changed(first, kind="atomicity", summary=lost) if is_update else first
        if race := next(self._stores.races(), None):
            return race
        found: tuple[Kind, str] | None = None
        if raised := next((each for each in self._raised if not isinstance(each.error, SystemExit)), None):
            found = self._lost_race(raised) or ("assertion", f"{raised}.")
        elif how == "stuck":
            found = "deadlock", self._deadlock()
        elif how == "finished" and (unanswered := self._network.unanswered()):
            found = "collective_mismatch", unanswered
        elif how == "finished" and self._raised:
            found = "assertion", f"{self._raised[0]}."
        elif how == "finished":
            found = self._broken_property()
        if found is None:
            return None
        return Failure(kind=found[0], summary=found[1], steps=scheduler.last_steps(), interruption=self._interruption())

    def _interruption(self) -> str:
        if not (steps := self._scheduler.interruptions.get(False) or self._scheduler.interruptions.get(True)):
            return ""
        look, rival, act = (f"{each.what}{at(each.site)}" for each in steps)
        own, other = (thread_name(each.thread) for each in steps[:2])
        return f"{other}'s {rival} came between {own}'s {look} and its {act}"

    def _lost_race(self, raised: _Raised) -> tuple[Kind, str] | None:
        """Whether the step that failed could have come before, or after, another thread's."""
        last = next((each for each in reversed(self._scheduler.steps) if each.thread == raised.thread), None)
        if not isinstance(raised.error, OSError) or raised.error.filename is None or last is None:
            return None
        path = self._files.path_of(raised.error.filename)
        for subject, reversal in reversed(self._scheduler.reversals):
            steps = reversal.first, reversal.second
            if subject == ("file", path) and any(each.thread == raised.thread for each in steps):
                other = next(each for each in steps if each.thread != raised.thread)
                rival = f"{thread_name(other.thread)}'s {other.what}{at(other.site)}"
                if (raised.thread, path) in self._files.checked and last.what != "stat":
                    return "atomicity", f"{raised}: {rival} can come between its check and its {last.what}."
                return "race", f"{raised}: nothing orders its {last.what} and {rival}."
        return None

    def _deadlock(self) -> str:
        stuck, parts = self._scheduler.stuck(), []
        for thread in stuck:
            if (pending := thread.pending) and (thread.rank != PARENT or len(stuck) == 1):
                doing = (
                    "polls" if pending.deadline is not None else f"waits in {pending.what.removeprefix('wait for ')}"
                )
                parts.append(
                    f"{thread_name(thread.number)} {doing}{at(pending.site)}{pending.why() if pending.why else ''}"
                )
        gone = sorted(set(range(self._subject.world_size)) - {each.rank for each in stuck})
        exits = {
            each.thread // THREADS_PER_RANK: f" with sys.exit({each.error.code!r:.200}){at(each.site)}"
            for each in self._raised
            if isinstance(each.error, SystemExit)
        }
        text = "; ".join([*parts[:6], *(f"rank {each} has ended{exits.get(each, '')}" for each in gone[:4])])
        return f"{text[0].upper()}{text[1:]}."

    def _broken_property(self) -> tuple[Kind, str] | None:
        trace = (
            [(each.what, each.thread // THREADS_PER_RANK) for each in self._scheduler.steps] if self._formulas else []
        )
        for text, formula in self._formulas.items():
            for rank in [None] if formula.spans_ranks else range(self._subject.world_size):
                own = [each for each in trace if rank in (None, each[1]) and each[0] in formula.names]
                if not formula.holds(own):
                    events = " ".join(f"{name}@{whose}" for name, whose in own[-12:]) or "none"
                    where = "" if rank is None else f" on rank {rank}"
                    return (
                        "property",
                        f"`{text}` does not hold{where}. Its last events: {events}.",
                    )
        return None
