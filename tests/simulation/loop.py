"""An event loop on which waiting takes no time, and nothing depends on the process that runs it."""

import asyncio
from collections import deque
from contextvars import copy_context
from heapq import heappop, heappush
from itertools import count

_CALLS_AT_ONCE_MAX = 1_000_000


class _Task(asyncio.Task):
    """Task groups cancel their tasks in the order of a set, which would go by address."""

    def __init__(self, coroutine, serial, **options):
        self._serial = serial
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._serial


class _Call:
    __slots__ = ("args", "callback", "context", "due")

    def __init__(self, callback, args, context, due=0):
        self.callback, self.args, self.context, self.due = callback, args, context, due

    def cancel(self):
        self.callback = self.args = None

    def when(self):
        return self.due


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now = 0.0
        self.complaints = []
        self._ready = deque()
        self._timers = []
        self._serials = count()

    def run_until_complete(self, coroutine):
        task = self.create_task(coroutine)
        asyncio._set_running_loop(self)
        try:
            while self._run_ready() or not task.done():
                assert self._timers, "everything waits, and nothing is due"
                self.now, _, call = heappop(self._timers)
                if call.callback:
                    self._ready.append(call)
        finally:
            asyncio._set_running_loop(None)
        return task.result()

    def _run_ready(self):
        ready = self._ready
        for _ in range(_CALLS_AT_ONCE_MAX):
            if not ready:
                return
            call = ready.popleft()
            if call.callback:
                call.context.run(call.callback, *call.args)
        raise AssertionError("something spins without ever waiting")

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        call = _Call(callback, args, copy_context() if context is None else context)
        self._ready.append(call)
        return call

    def call_at(self, when, callback, *args, context=None):
        call = _Call(callback, args, copy_context() if context is None else context, when)
        heappush(self._timers, (max(self.now, when), next(self._serials), call))
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        return _Task(coroutine, next(self._serials), loop=self, **options)

    def call_exception_handler(self, context):
        self.complaints.append(f"{context['message']}: {context.get('exception')!r}")

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def is_running(self):
        return True
