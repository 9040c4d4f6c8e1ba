"""What holds for the setup cache in the other sandboxes, by their own tests."""

from tests.k8s.sandbox.harness import borrow
from tests.sandbox import test_cache
from tests.sandbox.fixtures import sandbox_home
from tests.sandbox.test_cache import sandbox

__all__ = ["sandbox", "sandbox_home"]

globals().update(
    borrow(
        test_cache,
        "keeps_no_agents_work",
        "new_dependency",
        "last_ones_downloads",
        "failed_setup",
    )
)
