"""What holds for commands in the other sandboxes, by their own tests."""

from tests.k8s.sandbox.harness import borrow
from tests.sandbox import test_commands
from tests.sandbox.test_commands import workspace

__all__ = ["workspace"]

globals().update(
    borrow(
        test_commands,
        "large_input",
        "answer_is_kept",
        "time_and_tokens",
        "every_line_is_seen",
        "no_plain_short_file",
        "trap_in_the_exchange",
    )
)
