"""The pages about all issues. Both read the catalog alone, and no log."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from machinist_events.status import RESTING
from machinist_events.steps import ROLES
from machinist_intake.catalog import GROUPS, QUERY_CHARS_MAX, Catalog
from machinist_intake.console.asking import count_in
from machinist_intake.console.rendering import page

_PER_GROUP = 12
_PER_PAGE = 50


@dataclass(frozen=True)
class ListPages:
    catalog: Catalog

    async def board(self, request: Request) -> Response:
        catalog, offset = await self.catalog.current(), count_in(request, "offset")
        query, state = (request.query_params.get(name, "").strip() for name in ("q", "state"))
        among = catalog.matching(query)
        if state:
            lists = {state: catalog.page(state, among, offset, _PER_PAGE)}
        else:
            lists = {group: catalog.page(group, among, 0, _PER_GROUP) for group in GROUPS}
        return page(
            request,
            "board",
            catalog=catalog,
            states=[each for states in GROUPS.values() for each in states],
            lists=lists,
            state=state,
            query=query,
            query_chars_max=QUERY_CHARS_MAX,
            offset=offset,
            previous=max(offset - _PER_PAGE, 0),
        )

    async def totals(self, request: Request) -> Response:
        totals = (catalog := await self.catalog.current()).totals
        return page(
            request,
            "totals",
            catalog=catalog,
            rested=totals.outcomes.total(),
            outcomes={outcome: totals.outcomes[outcome] for outcome in RESTING},
            repairs=dict(sorted((+totals.repairs).items())),
            repairs_made=sum(count * issues for count, issues in totals.repairs.items()),
            tokens={role: totals.tokens[role] for role in ROLES if totals.tokens[role]["total"]},
            findings={key: each for key, each in sorted(totals.findings.items()) if each["raised"]},
        )
