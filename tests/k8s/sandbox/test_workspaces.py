"""What holds in the other sandboxes, by their own tests."""

from tests.k8s.sandbox.harness import borrow
from tests.sandbox import test_collect, test_isolation, test_services, test_switch
from tests.sandbox.test_collect import changes_after

__all__ = ["changes_after"]

globals().update(
    borrow(
        test_isolation,
        "has_no_privilege",
        "its_own_variables",
        "only_way_out",
        "has_history",
        "programs_are_brought_in",
    )
    | borrow(test_collect, "loose_edits", "keeps_the_size", "what_setup_did", "nothing_planted")
    | borrow(test_switch, "keeps_what_setup_made", "bytecode")
    | borrow(test_services, "awaited_past_its_open_port", "cannot_serve")
)
