"""A client whose calls to JetStream outlast a restart of the server, which forgets them."""

from typing import Any, override

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

_REPEATS_MAX = 3


class SteadyClient(Client):
    @override
    async def request(self, subject: str, *args: Any, **options: Any) -> Msg:
        # A conditional write has headers. Whoever makes one must learn that it is in doubt.
        may_repeat = subject.startswith(("$JS.API.", "$KV.")) and not options.get("headers")
        for _ in range(_REPEATS_MAX if may_repeat else 0):
            reconnects = self.stats["reconnects"]
            try:
                return await super().request(subject, *args, **options)
            except nats.errors.TimeoutError:
                if self.stats["reconnects"] == reconnects:
                    raise
        return await super().request(subject, *args, **options)
