from tests.testkit.conftest import client, github, graphql, issue, pull, shop, sign_in

__all__ = ["client", "github", "graphql", "issue", "pull", "shop", "sign_in"]
