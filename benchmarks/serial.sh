#!/usr/bin/env bash
# A clean issue, one thing after another: Machinist's git work, agent calls, test runs and GitHub
# writes, with no log, no reads and no checks. benchmarks/server.py sets the variables.
set -euo pipefail
work=$(mktemp -d -p "$FOLDER") && cd "$work"  # removed afterwards, as Machinist's trees are
branch=script/issue-$ISSUE
auth="http.extraHeader=Authorization: Basic $(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)"

api() { curl -fsS --noproxy '*' -X "$1" -H "Authorization: Bearer $TOKEN" "$API/$2" ${3:+--json "$3"}; }
repo() { api "$1" "repos/$REPOSITORY/$2" "${3:-}"; }
field() { grep -o "\"$1\": *\"\\?[^,\"]*" | sed -n '1s/.*[: "]//p'; }
label() {
  [[ -z $1 ]] || repo DELETE "issues/$ISSUE/labels/machinist:$1"
  repo POST "issues/$ISSUE/labels" "{\"labels\": [\"machinist:$2\"]}"
}
tell() { repo PATCH "issues/comments/$comment" "{\"body\": \"$1\"}"; }
fresh() { git clone -q -b "$2" origin "$1"; }
inside() { (cd "$1" && ${SANDBOX:+$SANDBOX --bind "$work" "$work" --ro-bind "$AGENT" "$AGENT"} "${@:2}"); }
agent() { MACHINIST_ROLE=$2 MACHINIST_OUTPUT=$work/$2.json inside "$1" "$AGENT" <<<"The prompt."; }

git -c "$auth" clone -q --bare "$CLONE_URL" origin
label "" planning
comment=$(repo POST "issues/$ISSUE/comments" '{"body": "planning"}' | field id)
fresh planner main && agent planner planner
fresh baseline main && inside baseline sh check.sh

label planning building && tell building
fresh author main && agent author implementer
git -C author checkout -q -b "$branch"
git -C author add -A
git -C author -c user.name=script -c user.email=script@example.org commit -qm "Greet the world"
git -C author push -q origin "$branch"

label building verifying
git -C origin -c "$auth" push -q origin "$branch"
pull=$(repo POST pulls "{\"head\": \"$branch\", \"base\": \"main\", \"title\": \"t\", \"draft\": true}")
tell verifying
fresh review "$branch"
for lens in correctness security tests style; do agent review "reviewer.$lens"; done
fresh gate "$branch" && inside gate sh check.sh

agent review scribe
repo PATCH "pulls/$(field number <<<"$pull")" '{"title": "t", "body": "b"}'
ready='mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }'
id=$(grep -o 'PR_[A-Za-z0-9_-]*' <<<"$pull" | sed -n 1p)
api POST graphql "{\"query\": \"$ready\", \"variables\": {\"id\": \"$id\"}}" | grep -q '"isDraft": *false'
tell ready && label verifying ready-for-review
