"""The rules for secrets take as long to compile as a command does to import, so both go at once."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
lazy from asyncio import wrap_future

from machinist_screening import scanner


@cache
def begin() -> Future[object]:
    return ThreadPoolExecutor(1).submit(scanner.load)


async def until_warm() -> None:
    await wrap_future(begin())
