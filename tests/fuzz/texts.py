"""Texts made of a format's own pieces, which get further into its parser than random ones."""

import re
from contextlib import contextmanager

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from machinist_events.faults import FaultError


def fuzz(*strategies, examples=100):
    """The same examples on every run, and no limit on time."""
    quick = settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=examples,
        suppress_health_check=[HealthCheck.too_slow],
    )
    return lambda test: quick(given(*strategies)(test))


def made_of(*pieces, most=12):
    odd = st.sampled_from("\0\t\r\n \"'\\é٣²İ世\u200b\u2028\ufeff")
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, odd), max_size=most).map("".join)


def json_of(keys, *words):
    leaves = st.sampled_from([None, True, 0, -1, 7, 2**70, 1.5, "", *words])
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner, max_size=4)
        ),
        max_leaves=8,
    )


@contextmanager
def refusable(words, kind=FaultError):
    """The block may end in this refusal, and in no other error."""
    try:
        yield
    except kind as error:
        if not re.search(words, str(error)):
            raise
