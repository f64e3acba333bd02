"""From the project's requests to one choice for every package that it needs, at any depth."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep, Resolver

from sqlmill.errors import SqlmillError
from sqlmill.graph.walking import reachable
from sqlmill.packages.listing import Request
from sqlmill.packages.sources import Choice, Conflict, Identity, Sources

_MOST_ROUNDS = 20_000


class _Provider(AbstractProvider[Request, Choice, Identity]):
    def __init__(self, locked: list[Request], sources: Sources) -> None:
        self._sources, self._pins = sources, {sources.identify(request): request for request in locked}
        self._order: dict[Identity, int] = {}
        self.conflicts: dict[Identity, Conflict] = {}  # each package's first, which is among the newest versions

    def identify(self, requirement_or_candidate: Request | Choice) -> Identity:
        given = requirement_or_candidate
        return self._sources.identify(given.request if isinstance(given, Choice) else given)

    def get_preference(self, identifier: Identity, *unused: object, **also_unused: object) -> int:
        """A package that is listed earlier keeps its newest version longer."""
        return self._order.setdefault(identifier, len(self._order))

    def _choices(self, requests: list[Request]) -> list[Choice]:
        identity = self.identify(requests[0])
        try:
            return self._sources.choices(requests, self._pins.get(identity))
        except Conflict as conflict:
            self.conflicts.setdefault(identity, conflict)
            return []

    def find_matches(
        self,
        identifier: Identity,
        requirements: Mapping[Identity, Iterator[Request]],
        incompatibilities: Mapping[Identity, Iterator[Choice]],
    ) -> Sequence[Choice]:
        ruled_out = {choice.version for choice in incompatibilities[identifier]}
        return [choice for choice in self._choices(list(requirements[identifier])) if choice.version not in ruled_out]

    def is_satisfied_by(self, requirement: Request, candidate: Choice) -> bool:
        choices = self._choices(
            [candidate.request, requirement] if candidate.request is not requirement else [requirement]
        )
        return any((each.version, each.files) == (candidate.version, candidate.files) for each in choices)

    def get_dependencies(self, candidate: Choice) -> Iterable[Request]:
        return self._sources.needs(candidate)


def resolve(roots: list[Request], locked: list[Request], sources: Sources) -> list[Choice]:
    """The newest versions that suit everyone. An older version of one package is tried to make room for another.

    The lock guides the choices and does not replace them: its hash covers only the root's listing,
    so it cannot tell that a local package has gained a dependency.
    """
    provider = _Provider(locked, sources)
    try:
        chosen = Resolver(provider, BaseReporter()).resolve(roots, _MOST_ROUNDS).mapping
    except ResolutionImpossible as failure:
        at_fault = [provider.identify(cause.requirement) for cause in failure.causes]
        conflicts = [provider.conflicts[key] for key in (*at_fault, *provider.conflicts) if key in provider.conflicts]
        names = ", ".join(dict.fromkeys(cause.requirement.shown for cause in failure.causes))
        raise next(iter(conflicts), SqlmillError(f"These packages rule out each other's versions: {names}.")) from None
    except ResolutionTooDeep:
        raise SqlmillError("Too many sets of versions were tried. Narrow the ranges in packages.yml.") from None
    order = reachable(map(provider.identify, roots), lambda key: map(provider.identify, sources.needs(chosen[key])))
    return [chosen[identity] for identity in order]
