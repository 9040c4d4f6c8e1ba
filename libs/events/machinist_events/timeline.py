"""A few words for each event that a person following an issue would want to see."""

from machinist_events import schema as ev

_DOINGS = {"push": "push", "open": "open the pull request", "ready": "mark it ready"}


def headline(event: ev.Event) -> str | None:
    match event:
        case ev.Recovered(bookmark=bookmark):
            earlier = f", whose log ended in {bookmark.log_head[:12]}" if bookmark else ""
            return f"resumed by {event.actor} from the state comment{earlier}"
        case ev.Assigned():
            return f"assigned by {event.actor}"
        case ev.Resumed():
            return "resumed with other settings"
        case ev.BaseConflicted():
            return f"the base moved to {event.base_sha[:7]}, and conflicts"
        case ev.HeadMoved():
            return f"somebody pushed {event.head.sha[:7]}"
        case ev.AllowanceGranted():
            return "allow repairs"
        case ev.StepRequested():
            doing = _DOINGS.get(event.kind, f"start {event.kind}")
            return doing if event.attempt == 1 else f"{doing} again"
        case ev.StepWithdrawn():
            return f"stop {event.kind}"
        case ev.TimerSet():
            return "wait"
        case ev.RoundOpened():
            return f"open round {event.round}"
        case ev.RoundStruck():
            return f"strike round {event.round}"
        case ev.RoundPassed():
            return f"pass round {event.round}"
        case ev.Rested():
            return event.outcome.replace("-", " ")
        case _:
            return None
