"""Task lifetimes: no task outlives its block, and cancellation never cuts a clean-up short."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any


async def finish[T](work: Awaitable[T]) -> T:
    """Let `work` end before a cancellation takes effect."""
    task = asyncio.ensure_future(work)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        with suppress(Exception):
            task.result()
        raise cancellation
    return task.result()


@asynccontextmanager
async def beside[T](work: Coroutine[Any, Any, T]) -> AsyncIterator[asyncio.Task[T]]:
    """Run `work` during the block. Unlike a task group, this raises errors unwrapped."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await finish(asyncio.wait([task]))
        error = None if task.cancelled() else task.exception()
    if error:
        raise error


async def together[T](*works: Coroutine[Any, Any, T]) -> list[T]:
    """Run side by side. The first error ends the rest, and is raised unwrapped."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work) for work in works]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    return [task.result() for task in tasks]
