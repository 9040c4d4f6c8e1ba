"""What the cluster says of a pod, as a cause, a remedy, and whether trying again can help."""

import re
from collections.abc import Sequence

from lightkube.utils.quantity import parse_quantity

from machinist_events.faults import FaultError
from machinist_sandbox.kubernetes.manifest import COMMAND, HELPER, Json

KILLED = 137
_QUOTA_PAUSE_S = 30
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_HOPELESS_PULL = re.compile(
    r"not found|denied|unauthorized|forbidden|authorization failed|InvalidImageName"
    r"|no match for platform",
    re.IGNORECASE,
)
_NO_RUNTIME = re.compile(r"no runtime for|runtime ?handler", re.IGNORECASE)
_START_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "PostStartHookError")
_NEEDS = {
    HELPER: "Set sandbox.helper_image to one with Python 3.15, git and GNU tools, for any user.",
    COMMAND: "Use an image that has /bin/sh and is built for the cluster's nodes.",
}


def refusal(code: int, message: str, namespace: str) -> FaultError:
    cause = f"Kubernetes refused a request in the namespace {namespace}: {message}"
    if quota := re.search(r"exceeded quota.*requested: (\S+), used: .* limited: (\S+)", message):
        remedy = (
            "Raise the namespace's ResourceQuota, or lower the requests in [sandbox.kubernetes]."
        )
        asked, allowed = (dict(re.findall(r"([^,=]+)=([^,]+)", part)) for part in quota.groups())
        if any(
            (parse_quantity(asked[key]) or 0) > (parse_quantity(allowed[key]) or 0) for key in asked
        ):
            return FaultError(cause, remedy)
        return FaultError(
            cause, f"Wait for other steps to end. {remedy}", kind="limit", pause_s=_QUOTA_PAUSE_S
        )
    if (
        code >= 500
        or code in (408, 409, 429)
        or re.search("status unknown|looking up service", message)
    ):
        return FaultError(cause, "Check the cluster's control plane.", kind="transient")
    if code in (401, 404) or re.search(r"cannot \w+ resource", message):
        remedy = (
            "Apply deploy/k8s/base/sandboxes, and run as a service account that its Role names."
        )
        return FaultError(cause, remedy)
    return FaultError(cause, "Change [sandbox.kubernetes] or the admission rule that it names.")


def ending(pod: Json | None) -> FaultError | None:
    """Why a pod is no more, or soon will be."""
    if disruption := condition(pod or {}, "DisruptionTarget", "True"):
        reason, message = "Evicted", disruption.get("message", "")
    elif pod is None or pod["metadata"].get("deletionTimestamp"):
        cause = "The sandbox's pod was deleted, by a person, a drain or the loss of its node."
        return FaultError(cause, "See the namespace's events.", kind="transient")
    elif pod["status"].get("phase") == "Failed":
        reason, message = pod["status"].get("reason", "Failed"), pod["status"].get("message", "")
    else:
        return None
    cause = f"The sandbox's pod was ended ({reason}): {message}"
    if reason == "DeadlineExceeded":
        return FaultError(cause, "Raise sandbox.kubernetes.deadline.")
    if "EmptyDir" in message:
        return FaultError(cause, "Raise sandbox.kubernetes.disk_mb, or write less.")
    remedy = "If it happens often, raise the requests in [sandbox.kubernetes] or add nodes."
    return FaultError(cause, remedy, kind="transient")


def unscheduled(pod: Json) -> FaultError | None:
    if not (waiting := condition(pod, "PodScheduled", "False")):
        return None
    return FaultError(
        f"The sandbox's pod could not be scheduled: {waiting.get('message')}",
        "Add nodes, or change the requests, node_selector, tolerations or schedule_timeout in "
        "[sandbox.kubernetes].",
        kind="transient",
    )


def unpulled(container: Json) -> FaultError | None:
    waiting = container.get("state", {}).get("waiting", {})
    if waiting.get("reason") not in _PULL_FAILURES:
        return None
    words = f"{waiting['reason']}: {waiting.get('message', '')}"
    return FaultError(
        f"The image {container['image']} could not be pulled: {words}",
        "Check its name and the registry, and sandbox.kubernetes.image_pull_secrets.",
        kind="permanent" if _HOPELESS_PULL.search(words) else "transient",
    )


def unstarted(container: Json) -> FaultError | None:
    """A container that was killed comes back. One that fails by itself never will."""
    state, end = container.get("state", {}), last_end(container)
    if (waiting := state.get("waiting", {})).get("reason") in _START_FAILURES:
        cause = f"The image {container['image']} does not start: {': '.join(waiting.values())}"
        return FaultError(cause, "See the namespace's events.", kind="transient")
    if state.get("terminated", {}).get("exitCode") == 0:
        cause = "The sandbox's pod ended itself, because its connection to Machinist was cut."
        return FaultError(cause, "Check the cluster's API server.", kind="transient")
    if is_running(container) or end.get("exitCode", KILLED) == KILLED:
        return None
    words = " ".join(end.get("message", "").split()) or f"exit code {end['exitCode']}"
    return FaultError(
        f"The image {container['image']} does not start: {words}", _NEEDS[container["name"]]
    )


def without_runtime(warnings: Sequence[str]) -> FaultError | None:
    if not (words := next(filter(_NO_RUNTIME.search, warnings), None)):
        return None
    return FaultError(
        f"The sandbox's node lacks its runtime: {words}",
        "Install the handler of sandbox.kubernetes.runtime_class there, or set node_selector.",
    )


def too_slow(pod: Json, warnings: Sequence[str]) -> FaultError:
    states = [
        f"{each['name']}: {' '.join(waiting.values())}"
        for each in containers(pod).values()
        if (waiting := each.get("state", {}).get("waiting"))
    ]
    states += warnings[-1:]
    return FaultError(
        f"The sandbox's pod was too slow to start ({'; '.join(states) or 'pending'}).",
        "See the namespace's events. For a large image, raise sandbox.kubernetes.start_timeout.",
        kind="transient",
    )


def containers(pod: Json) -> dict[str, Json]:
    kinds = ("containerStatuses", "ephemeralContainerStatuses")
    return {each["name"]: each for kind in kinds for each in pod.get("status", {}).get(kind, ())}


def is_running(container: Json) -> bool:
    return "running" in container.get("state", {})


def last_end(container: Json) -> Json:
    ends = (container.get(state, {}).get("terminated") for state in ("state", "lastState"))
    return next(filter(None, ends), {})


def condition(pod: Json, name: str, status: str) -> Json | None:
    listed = pod.get("status", {}).get("conditions", ())
    return next((each for each in listed if (each["type"], each["status"]) == (name, status)), None)
