"""What is left to try, in order of promise. Work on the same lines of the program is one lead."""

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable
from dataclasses import dataclass, field

from .prior import UNIFORM, Prior
from .protocol import Outcome, Trial

MAX_WAITING = 3000

# Yields trials, and is sent their outcomes.
Task = Generator[Trial, Outcome, None]


@dataclass(eq=False)
class Lead:
    # For the model: what would be tried.
    description: str
    risk: float
    # Makes a task whenever none is waiting; or None, if it has nothing more to offer.
    renew: Callable[[], Task | None] | None = None
    waiting: deque[Task] = field(default_factory=deque)
    turns: float = 0.0


class Worklist:
    def __init__(self, prior: Prior | None, alpha: float) -> None:
        self._prior, self._alpha = prior, alpha
        self._leads: dict[Hashable, Lead] = {}
        self.has_dropped = False

    def __contains__(self, key: Hashable) -> bool:
        return key in self._leads

    def lead(
        self, key: Hashable, describe: Callable[[], str], risk: float, renew: Callable[[], Task | None] | None = None
    ) -> Lead:
        if key not in self._leads:
            self._leads[key] = Lead(describe(), risk, renew)
        return self._leads[key]

    def add(self, lead: Lead, task: Task, *, is_novel: bool) -> None:
        if len(lead.waiting) >= MAX_WAITING:
            lead.waiting.pop()
            self.has_dropped = True
        (lead.waiting.appendleft if is_novel else lead.waiting.append)(task)

    def priority(self, lead: Lead) -> float:
        """It falls with each turn that the lead has had, so that every lead gets its share and none is starved."""
        prior = self._prior.score(lead.description) if self._prior else UNIFORM
        return (0.05 + self._alpha * prior + (1 - self._alpha) * lead.risk) / (1 + lead.turns)

    def take(self, state: str) -> tuple[Lead, Task] | None:
        while leads := [each for each in self._leads.values() if each.waiting or each.renew]:
            if self._prior:
                self._prior.consider(_descriptions(leads), state)
            lead = max(leads, key=self.priority)
            if task := lead.waiting.popleft() if lead.waiting else lead.renew and lead.renew():
                return lead, task
            lead.renew = None
        return None


def _descriptions(leads: Iterable[Lead]) -> list[str]:
    return list(dict.fromkeys(each.description for each in leads if each.description))
