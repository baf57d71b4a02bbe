"""Run several endless jobs side by side."""

import asyncio
from collections.abc import Awaitable, Callable

from ..connectors.collecting import Outage
from ..model.errors import FirstfaultError


async def until_one_ends(*jobs: Awaitable[object]) -> None:
    """Then stop the rest, and raise its error as it is, where a TaskGroup would wrap it."""
    tasks = list(map(asyncio.ensure_future, jobs))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def again_and_again(subject: str, work: Callable[[], Awaitable[None]]) -> None:
    """Through outages of Kafka too."""
    outage = Outage(subject)
    while True:
        try:
            await work()
        except FirstfaultError as error:
            outage.failed(error)
        heed_cancellation()
        await asyncio.sleep(0.2)


def heed_cancellation() -> None:
    """The clients use `asyncio.wait_for`, which in Python 3.11 drops one that comes together with its answer."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
