"""One issue each, as its owner sees it: through GitHub's labels, or through `machinist run`."""

import time
from threading import Event

from tests.managed.conftest import LABEL

BLOCKED = "machinist:blocked"
ENDS = ("machinist:ready-for-review", "machinist:needs-human")
NOTICE_S = 10  # how long a blocked issue lies there before its owner assigns it again
PROGRESS_LINES = 26  # about as many as a `run` prints that needs no repair


class Trial:
    """It cannot end unharmed: GitHub holds back its last label until it has met a kill."""

    def __init__(self, scene, task, may_end):
        self.task, self.issue = task, scene.repo.open_issue(task.title)
        self.asks = self.kills = 0
        self.is_held = False
        self.breaches = []
        self._harmed, self._may_end = Event(), may_end
        for label in ENDS:
            path = f"*/issues/{self.issue.number}/labels"
            scene.github.on("*", path, containing=label, times=None).before(self._hold)

    def _hold(self):
        self.is_held = True
        self._harmed.wait()
        self._may_end.wait()

    def meet_kill(self):
        self.kills += 1
        self.let_go()

    def let_go(self):
        self._harmed.set()


class Labelled(Trial):
    way = "a server"

    def __init__(self, scene, task, may_end):
        super().__init__(scene, task, may_end)
        self._ask()

    def _ask(self):
        self.asks += 1
        self._unblocked_at = time.monotonic()
        self.issue.add_label(LABEL)

    @property
    def is_under_way(self):
        idle = {LABEL, BLOCKED, "machinist:queued", *ENDS}
        return self.is_held or not idle.issuperset(self.issue.labels)

    def is_over(self):
        labels = self.issue.labels
        if labels != [BLOCKED]:
            self._unblocked_at = time.monotonic()
        elif time.monotonic() - self._unblocked_at > NOTICE_S:
            self._ask()
        return len(labels) == 1 and labels[0] in ENDS


class Commanded(Trial):
    """Its process is killed once or twice, a moment after some line of its progress."""

    way = "`machinist run`"
    is_under_way = False  # of the kills that it meets, only those of its own process count

    def __init__(self, scene, task, may_end, chance):
        super().__init__(scene, task, may_end)
        self._scene = scene
        self._fates = [
            (chance.randrange(PROGRESS_LINES // life), chance.uniform(0, 1))
            for life in range(1, chance.choice((2, 3)))
        ]
        self._ask()

    def _ask(self):
        self.asks += 1
        self._doomed_at = None
        self._process = self._scene.start("run", self.issue.url)

    def is_over(self):
        process = self._process
        if self._is_doomed():
            self._fates.pop(0)
            process.popen.kill()
            if process.popen.wait() == -9:
                self.meet_kill()
        code = process.popen.poll()
        if code in (0, 3):
            if (code == 0) != (self.task.outcome == "ready-for-review"):
                self.breaches.append(f"`run` exited with {code}")
            return True
        if code not in (None, -9, 4):
            self.breaches.append(f"`run` exited with {code}: {process.stderr[-400:]}")
        if code is not None:
            self._ask()
        return False

    def _is_doomed(self):
        if not self._fates:
            return False
        lines, delay_s = self._fates[0]
        is_last_call = self.is_held and not self.kills
        if not self._doomed_at and (is_last_call or self._process.stderr.count("\n") >= lines):
            self._doomed_at = time.monotonic() + delay_s
        return bool(self._doomed_at) and time.monotonic() >= self._doomed_at
