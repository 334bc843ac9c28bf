"""Where the bridge's decisions come from: a server, or a model in this process."""

from typing import Protocol

from barsmith.artifact.halts import Halt, halt_of
from barsmith.artifact.manifest import Card
from barsmith.artifact.model import load
from barsmith.artifact.registry import Registry, Version
from barsmith.client import Client, Decision, Question
from barsmith.decide.local import decide


class Source(Protocol):
    reference: str

    @property
    def version(self) -> Version | None:
        """In this machine's registry, if it is there."""

    def describe(self) -> tuple[Card, Halt]:
        """Of the version that the reference points at now."""

    def decide(self, question: Question) -> Decision: ...


class Served:
    version = None

    def __init__(self, reference: str, client: Client) -> None:
        self.reference, self._client = reference, client

    def describe(self) -> tuple[Card, Halt]:
        info = self._client.models(self.reference)[0]
        return info.card, info.halt

    def decide(self, question: Question) -> Decision:
        return self._client.decide_many([question])[0]


class Local:
    """It follows an alias. A bare name keeps its version, since a new one never goes live by itself."""

    def __init__(self, reference: str) -> None:
        self._model = load(reference)
        version = self._model.version
        self.reference = str(version) if version and "@" not in reference else reference

    @property
    def version(self) -> Version | None:
        return self._model.version

    def describe(self) -> tuple[Card, Halt]:
        if self._model.version is None:
            return self._model.card, Halt.NONE
        if (version := Registry().resolve(self.reference)) != self._model.version:
            self._model = load(version)
        return self._model.card, halt_of(version.name)

    def decide(self, question: Question) -> Decision:
        return decide(self._model, question)
