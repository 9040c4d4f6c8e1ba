"""A few words for each event that a person following an issue would want to see."""

from machinist_events import schema as ev


def headline(event: ev.Event) -> str | None:
    match event:
        case ev.Recovered(bookmark=bookmark):
            earlier = f", whose log ended in {bookmark.log_head[:12]}" if bookmark else ""
            return f"resumed by {event.actor} from the state comment{earlier}"
        case ev.Assigned():
            return f"assigned by {event.actor}"
        case ev.PolicyAmended():
            return "settings changed"
        case ev.HeadMoved():
            return f"somebody pushed {event.head.sha[:7]}"
        case ev.AllowanceGranted():
            return "allow repairs"
        case ev.StepRequested():
            return f"{'start' if event.attempt == 1 else 'retry'} {event.kind}"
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
