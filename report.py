"""Report a training process's exceptions and progress to firstfault. Nothing here blocks a step, or raises.

import firstfault.report
firstfault.report.install()
"""

from __future__ import annotations

import os
import sys
import time

# Not from typing, which would take longer to import than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType
    from typing import Any

__all__ = ["checkpoint", "evaluation", "install", "progress"]

_DEFAULT_ADDRESS = "127.0.0.1:24224"
_MAX_WAITING_RECORDS = 2000
_MAX_TRACEBACK_LINES = 400
_FLUSH_SECONDS = 1.0
_TICK_SECONDS = 0.25
# Any rank's step is the whole job's, so all but the first report seldom.
_STEP_SECONDS, _OTHER_RANKS_STEP_SECONDS = 1.0, 60.0
_FIRST_IDLE_SECONDS, _LONGEST_IDLE_SECONDS = 5.0, 60.0
_FEWEST_TIMED_STEPS, _TIMING_SECONDS = 10, 60.0
_SHARED_SOURCE = "firstfault.report"

_reporter: _Reporter | None = None


def install(address: str | None = None, *, workload: str | None = None) -> None:
    """Send uncaught exceptions to the Fluent Forward server at HOST:PORT or unix://PATH.

    The defaults are $FIRSTFAULT_FORWARD or 127.0.0.1:24224, and $FIRSTFAULT_WORKLOAD or the Slurm or torchrun job.
    """
    global _reporter
    try:
        if _reporter is None or _reporter.pid != os.getpid():
            _reporter = _Reporter(address or os.environ.get("FIRSTFAULT_FORWARD") or _DEFAULT_ADDRESS, workload)
        _reporter.hook()
    except Exception:
        return


def progress(step: int | None = None, *, seconds: float | None = None, stage: int | None = None) -> None:
    """Call it after each training step.

    To find stragglers, give the `seconds` that this rank computed, without its waits, and its pipeline `stage`.
    """
    if reporter := _own_reporter():
        reporter.step(step)
        if isinstance(seconds, float | int) and 0 <= seconds < 1e6:
            reporter.time_step(seconds, stage)


def checkpoint(step: int | None = None) -> _Pause:
    """Call it before writing a checkpoint, or use it in a `with` statement, so that the wait is no stall."""
    return _Pause("checkpoint", step)


def evaluation(step: int | None = None) -> _Pause:
    """The same, for an evaluation."""
    return _Pause("evaluation", step)


def _own_reporter() -> _Reporter | None:
    """A forked child has no sending thread, and gets one only if it has something to report."""
    if _reporter is not None and _reporter.pid != os.getpid():
        install(_reporter.address, workload=_reporter.identity["workload"])
    return _reporter


def _step_number(step: object) -> int | None:
    """A tensor is not read, since that would wait for the GPU."""
    return step if type(step) is int and 0 <= step < 10**18 else None


class _Pause:
    def __init__(self, kind: str, step: object) -> None:
        self._kind, self._suffix = kind, "" if _step_number(step) is None else f" at step {step}"
        self._say("began")

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        self._say("ended")

    def _say(self, what: str) -> None:
        if reporter := _own_reporter():
            reporter.pause(f"firstfault: {self._kind} {what}{self._suffix}")


class _Reporter:
    """The caller's thread only takes notes. A thread of its own does all that can wait or fail."""

    def __init__(self, address: str, workload: str | None) -> None:
        # All imports are made here: a fork while the thread was importing would leave the child a lock that is held.
        import atexit
        import encodings.idna  # noqa: F401
        import threading
        import traceback
        from collections import deque

        from fluent.sender import FluentSender

        self._format, self._connect = traceback.format_exception, FluentSender
        self._has_raised = False

        self.pid, self.address, self.identity = os.getpid(), address, _identity(workload)
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_MAX_WAITING_RECORDS)
        self._waits: deque[float] = deque(maxlen=32)
        self._computed: deque[float] = deque(maxlen=50)
        self._timed = self._stepped = self._reported = self._idle_reported = 0.0
        self._unreported: tuple[float, object] | None = None
        self._thread = threading.get_ident()
        self._wake, self._tried = threading.Event(), threading.Event()
        size = _number("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
        self._note(f"firstfault: process {self.pid} started" + (f", one of {size}" if size else ""))
        self._introduction = self._waiting.pop()
        atexit.register(self._flush_at_exit)
        threading.Thread(target=self._run, name="firstfault.report", daemon=True).start()

    def hook(self) -> None:
        if getattr(sys.excepthook, "reporter", None) is self:
            return
        previous = sys.excepthook

        def on_exception(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
            self._report_exception(kind, error, trace)
            previous(kind, error, trace)

        on_exception.reporter = self  # type: ignore[attr-defined]
        sys.excepthook = on_exception

    def step(self, number: object) -> None:
        now = time.time()
        if self._stepped:
            self._waits.append(now - self._stepped)
        self._stepped, self._unreported = now, (now, _step_number(number))

    def time_step(self, seconds: float, stage: object) -> None:
        self._computed.append(seconds)
        if len(self._computed) >= _FEWEST_TIMED_STEPS and self._stepped - self._timed >= _TIMING_SECONDS:
            self._timed, times = self._stepped, sorted(round(each * 1e6) for each in self._computed)
            middle, quartile = times[len(times) // 2], times[len(times) // 4]
            suffix = "" if _step_number(stage) is None else f", stage {stage}"
            self._note(f"firstfault: {len(times)} steps computed in {middle} us, lower quartile {quartile} us{suffix}")

    def pause(self, message: str) -> None:
        self._report_step()
        self._note(message, _SHARED_SOURCE)

    def _note(self, message: str, source: str | None = None, at: float | None = None) -> None:
        at, message = at or time.time(), message.encode(errors="backslashreplace").decode()
        source = source or f"{self.identity['host']} pid {self.pid}"
        self._waiting.append(
            self.identity | {"time": at, "source": source, "offset": int(at * 1e9), "message": message}
        )

    def _report_exception(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # The job outlives a forked helper's exception.
        if self._has_raised or os.getpid() != self.pid:
            return
        self._has_raised = True
        try:
            self._report_step()
            lines = "".join(self._format(kind, error, trace)).splitlines()
            if len(lines) > _MAX_TRACEBACK_LINES:
                del lines[_MAX_TRACEBACK_LINES // 2 : -_MAX_TRACEBACK_LINES // 2]
            lines += [f"firstfault: uncaught {kind.__name__}"] if issubclass(kind, Exception) else []
            self._note("\n".join(line[:2000] for line in lines))
            self._flush()  # now, since a launcher or a destructor may end the process before it can exit
        except Exception:
            return

    def _flush_at_exit(self) -> None:
        self._report_step()
        if self._stepped and not self._has_raised:
            self._note(f"firstfault: process {self.pid} is exiting")
        self._stepped = 0.0
        self._flush()

    def _flush(self) -> None:
        if self._waiting and os.getpid() == self.pid:
            self._tried.clear()
            self._wake.set()
            self._tried.wait(_FLUSH_SECONDS)

    def _run(self) -> None:
        sender, retry_at = None, 0.0
        while True:
            woken = self._wake.is_set()
            self._wake.clear()
            try:
                self._watch(time.time())
                if woken or time.monotonic() >= retry_at:
                    sender = self._send(sender)
                    retry_at = 0.0 if sender else time.monotonic() + 2
            except Exception:
                sender, retry_at = None, time.monotonic() + 10
            if woken:
                self._tried.set()
            self._wake.wait(_TICK_SECONDS)

    def _send(self, sender: Any) -> Any:
        """Return the connection, or None if it has failed. What was not sent goes on waiting."""
        if sender is None:
            host, _, port = self.address.rpartition(":")
            where = {"host": host, "port": int(port)} if port.isdecimal() and host else {"host": self.address}
            sender = self._connect("firstfault", timeout=_FLUSH_SECONDS, nanosecond_precision=True, **where)
            # Each time, since whatever took it before may have stopped before passing it on.
            if not sender.emit("nccl", self._introduction):
                return None
        while self._waiting:
            if not sender.emit("nccl", self._waiting[0]):
                return None
            self._waiting.popleft()
        return sender

    def _watch(self, now: float) -> None:
        is_idle = self._stepped and now - self._stepped >= max(
            _FIRST_IDLE_SECONDS, 3 * max(self._waits.copy(), default=0)
        )
        if is_idle or now - self._reported >= (
            _OTHER_RANKS_STEP_SECONDS if self.identity.get("rank") else _STEP_SECONDS
        ):
            self._report_step()
        gap = min(_LONGEST_IDLE_SECONDS, (now - self._stepped) / 4)
        if is_idle and now - self._idle_reported >= gap and (frame := sys._current_frames().get(self._thread)):
            self._idle_reported = now
            self._note(f"firstfault: process {self.pid} is waiting{_whereabouts(frame)}")

    def _report_step(self) -> None:
        unreported, self._unreported = self._unreported, None
        if unreported:
            at, number = unreported
            self._reported = time.time()
            rhythm = f", longest recent wait {1000 * max(self._waits.copy()):.0f} ms" if len(self._waits) >= 3 else ""
            self._note(f"firstfault: step{'' if number is None else f' {number}'} done{rhythm}", _SHARED_SOURCE, at)


def _whereabouts(frame: FrameType | None) -> str:
    """Whether it is inside torch.distributed, and its innermost line outside the libraries."""
    in_collective, site = False, "an unknown place"
    while frame is not None:
        path = frame.f_code.co_filename
        in_collective = in_collective or path.endswith("distributed_c10d.py")
        if "-packages/" not in path and "/lib/python" not in path and not path.startswith("<"):
            site = f"{path.rpartition('/')[2]}:{frame.f_lineno} in {frame.f_code.co_name}"
            break
        frame = frame.f_back
    return f"{' in a collective' if in_collective else ''} at {site}"


def _identity(workload: str | None) -> dict[str, Any]:
    variable = os.environ.get
    host = variable("NODE_NAME") or variable("SLURMD_NODENAME") or os.uname().nodename
    array = variable("SLURM_ARRAY_JOB_ID") and f"{variable('SLURM_ARRAY_JOB_ID')}_{variable('SLURM_ARRAY_TASK_ID')}"
    run_id = variable("TORCHELASTIC_RUN_ID") if variable("TORCHELASTIC_RUN_ID") != "none" else None
    master = variable("MASTER_ADDR", "localhost")
    meeting = None if master in ("localhost", "127.0.0.1", "::1") else f"{master}:{variable('MASTER_PORT', '')}"
    launcher = os.getppid() if variable("LOCAL_RANK") else os.getpid()
    named = workload or variable("FIRSTFAULT_WORKLOAD") or array or variable("SLURM_JOB_ID") or run_id or meeting
    fields = {
        "clock": "exact",
        "host": host,
        "workload": str(named or f"{host}-{launcher}"),
        "cluster": variable("FIRSTFAULT_CLUSTER"),
        "attempt": (_number("SLURM_RESTART_COUNT") or 0) if variable("SLURM_JOB_ID") else None,
        "launch": _number("TORCHELASTIC_RESTART_COUNT") or None,
        "rank": _number("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"),
        "local_rank": _number("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _number(*variables: str) -> int | None:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), None)
