"""GitHub and its git remote: what they hold, and how each call changes it."""

from dataclasses import dataclass, field
from hashlib import sha1
from itertools import count
from urllib.parse import parse_qs, unquote

import httpx

from machinist_git.command import GitError
from machinist_github.errors import GitHubError

REPOSITORY = "acme/shop"
LOGIN = "machinist"
BASE = "b" * 40


@dataclass
class Hub:
    labels: dict = field(default_factory=dict)  # by issue
    comments: dict = field(default_factory=dict)  # by id
    pulls: dict = field(default_factory=dict)  # by number
    branches: dict = field(default_factory=lambda: {"main": BASE})
    parents: dict = field(default_factory=lambda: {BASE: None})
    writes_end_at: float = 0  # when the last write that is under way will have landed
    _defined: list = field(default_factory=list)
    _numbers: count = field(default_factory=lambda: count(100))

    def commit(self, parent):
        sha = sha1(b"%d" % len(self.parents)).hexdigest()
        self.parents[sha] = parent
        return sha

    def history(self, sha):
        return [sha, *self.history(self.parents[sha])] if sha else []

    def push(self, sha, branch):
        if self.branches.get(branch, BASE) not in self.history(sha):
            raise GitError("push", "[rejected] (non-fast-forward)")
        self.branches[branch] = sha

    def pulls_from(self, branch):
        return [each for each in self.pulls.values() if each["head"] == branch]

    def comments_on(self, number):
        return [each for each in self.comments.values() if each["issue"] == number]

    def answer(self, method, url, body):
        path, _, query = url.removeprefix(f"/repos/{REPOSITORY}/").partition("?")
        match method, *(int(each) if each.isdigit() else each for each in path.split("/")):
            case "GET", "labels":
                return [{"name": name} for name in self._defined]
            case "POST", "labels":
                self._defined.append(body["name"])
            case "GET", "issues", number:
                labels = [{"name": name} for name in self.labels[number]]
                issue = {"number": number, "html_url": url, "title": "T", "state": "open"}
                return issue | {"labels": labels}
            case "POST", "issues", number, "labels":
                self.labels[number] = sorted({*self.labels[number], *body["labels"]})
            case "DELETE", "issues", number, "labels", name if unquote(name) in self.labels[number]:
                self.labels[number].remove(unquote(name))
            case "GET", "issues", number, "comments":
                return [dict(each) for each in self.comments_on(number)]
            case "POST", "issues", number, "comments":
                id = next(self._numbers)
                self.comments[id] = body | {"id": id, "issue": number, "user": {"login": LOGIN}}
                return dict(self.comments[id])
            case "PATCH", "issues", "comments", id if id in self.comments:
                self.comments[id] |= body
            case "DELETE", "issues", "comments", id if id in self.comments:
                del self.comments[id]
            case "DELETE" | "PATCH", "issues", *_:
                raise refusal(method, url, 404, "Not Found")
            case "GET", "pulls":
                branch = parse_qs(query)["head"][0].partition(":")[2]
                return [self._shown(each) for each in self.pulls_from(branch)]
            case "POST", "pulls":
                if any(each["state"] == "open" for each in self.pulls_from(body["head"])):
                    raise refusal(method, url, 422, "A pull request already exists")
                number = next(self._numbers)
                self.pulls[number] = body | {"number": number, "state": "open"}
                return self._shown(self.pulls[number])
            case "GET", "pulls", number:
                return self._shown(self.pulls[number])
            case "PATCH", "pulls", number:
                self.pulls[number] |= body
            case _:
                raise NotImplementedError(f"{method} {url}")
        return None

    def _shown(self, pull):
        number, head = pull["number"], {"ref": pull["head"], "sha": self.branches[pull["head"]]}
        url = f"https://github.invalid/{REPOSITORY}/pull/{number}"
        return pull | {"head": head, "node_id": str(number), "html_url": url}


def refusal(method, url, status, message):
    request = httpx.Request(method, f"https://github.invalid{url}")
    return GitHubError(httpx.Response(status, json={"message": message}, request=request))
