"""Finds documents by the beginnings of their words, without reading those that do not match."""

import re
import unicodedata
from bisect import bisect_left, insort
from collections.abc import Set

_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff"  # Thai, Lao, Chinese, Japanese: each sign is a word
_WORD = re.compile(rf"(?=\w)[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_AROUND_A_NAME = re.compile(r"https?://[^/\s]+/|/issues/")  # so that a pasted URL finds its issue
_AFTER_ALL = chr(0x10FFFF)


def words_of(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


class Search[T]:
    def __init__(self) -> None:
        self._holders: dict[str, set[T]] = {}
        self._words: list[str] = []  # sorted

    def add(self, document: T, text: str) -> None:
        for word in words_of(text):
            if word not in self._holders:
                insort(self._words, word)
            self._holders.setdefault(word, set()).add(document)

    def remove(self, document: T, text: str) -> None:
        for word in words_of(text):
            self._holders[word].remove(document)
            if not self._holders[word]:
                del self._holders[word], self._words[bisect_left(self._words, word)]

    def find(self, query: str) -> Set[T]:
        """The documents that have every word of the query. A number must match in full."""
        words = words_of(_AROUND_A_NAME.sub(" ", query))
        found, *others = sorted(map(self._holding, words), key=len) or [set()]
        for holders in others:
            found = found & holders  # not in place: it may be one of the index's own sets
        return found

    def _holding(self, word: str) -> Set[T]:
        if word.isdecimal():
            return self._holders.get(word, set())
        start, end = (bisect_left(self._words, each) for each in (word, word + _AFTER_ALL))
        holders = [self._holders[each] for each in self._words[start:end]]
        return holders[0] if len(holders) == 1 else set[T]().union(*holders)
