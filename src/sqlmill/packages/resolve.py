"""From the project's requests to one choice for every package that it needs, at any depth."""

from __future__ import annotations

from sqlmill.errors import SqlmillError
from sqlmill.packages.listing import Request
from sqlmill.packages.sources import Choice, Conflict, Identity, Sources


def resolve(roots: list[Request], locked: list[Request], sources: Sources) -> list[Choice]:
    """Choose again until nothing changes, since each choice brings requests that may narrow others.

    The lock guides the choices and does not replace them: its hash covers only the root's listing,
    so it cannot tell that a local package has gained a dependency.
    """
    pins = {sources.identify(request): request for request in locked}
    chosen: dict[Identity, Choice] = {}
    history: list[dict[Identity, str | None]] = []
    while True:
        conflicts, latest = [], {}
        for identity, requests in _gather(roots, chosen, sources).items():
            try:
                latest[identity] = sources.choose(requests, pins.get(identity))
            except Conflict as conflict:
                # It may come from a version that this very round replaces.
                conflicts.append(conflict)
                if identity in chosen:
                    latest[identity] = chosen[identity]
        state = {identity: choice.version for identity, choice in latest.items()}
        if state in history:
            if conflicts:
                raise conflicts[0]
            if state == history[-1]:
                return list(latest.values())
            unsettled = [latest[key].name for key in state if state[key] != history[-1].get(key)]
            raise SqlmillError(f"These packages keep ruling out each other's versions: {', '.join(unsettled)}.")
        history.append(state)
        chosen = latest


def _gather(roots: list[Request], chosen: dict[Identity, Choice], sources: Sources) -> dict[Identity, list[Request]]:
    """Each package's requests, from the root and from the choices that the root still reaches."""
    groups: dict[Identity, list[Request]] = {}
    queue = list(roots)
    for request in queue:
        identity = sources.identify(request)
        if identity not in groups and identity in chosen:
            queue.extend(chosen[identity].needs)
        groups.setdefault(identity, []).append(request)
    return groups
