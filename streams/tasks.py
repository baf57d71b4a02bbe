"""Run several endless jobs side by side."""

import asyncio
from collections.abc import Awaitable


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
