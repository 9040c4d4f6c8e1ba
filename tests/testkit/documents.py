"""GraphQL documents that between them use every operation of the stand-in."""

READY = """mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}"""
DRAFT = READY.replace("markPullRequestReadyForReview", "convertPullRequestToDraft")
CLOSERS = """query($closed: Boolean = false) {
  repository(owner: "acme", name: "shop") { issue(number: 1) {
    closedByPullRequestsReferences(first: 10, includeClosedPrs: $closed) {
      nodes { number url state headRefName isCrossRepository author { login } }
    }
  } }
}"""
THREADS = """query($first: Int, $after: String) {
  repository(owner: "acme", name: "shop") { pullRequest(number: 2) {
    reviewThreads(first: $first, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        id isResolved path line
        comments(first: 10) { nodes { id author { __typename login } body url createdAt } }
      }
    }
  } }
}"""
HISTORY = """query($o: String!, $r: String!, $n: Int!) {
  repository(owner: $o, name: $r) { issue(number: $n) {
    title body lastEditedAt
    timelineItems(last: 100, itemTypes: [LABELED_EVENT, UNLABELED_EVENT, RENAMED_TITLE_EVENT]) {
      nodes {
        __typename
        ... on LabeledEvent { id createdAt actor { __typename login } label { name } }
        ... on UnlabeledEvent { createdAt label { name } }
        ... on RenamedTitleEvent { createdAt }
      }
    }
  } }
}"""
