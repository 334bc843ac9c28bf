"""Where the bridge's decisions come from: a server, or a model in this process."""

from pathlib import Path
from typing import Protocol

from barsmith.client import Client, Decision, Question
from barsmith.core.errors import BarsmithError
from barsmith.registry.halts import any_card, halt_of
from barsmith.registry.model import Model, load
from barsmith.registry.versions import Registry, Version
from barsmith.runtime.card import Card
from barsmith.runtime.halt import Halt


class DecisionSource(Protocol):
    reference: str

    @property
    def name(self) -> str:
        """The model's stored name, whatever letter case the reference has."""

    @property
    def version(self) -> Version | None:
        """The version in this machine's registry, if it is there."""

    def halt(self) -> Halt:
        """The halt, which is known even if the version is damaged or missing."""

    def card(self) -> Card:
        """The card of the version that the reference points at now."""

    def decide(self, question: Question) -> Decision: ...


class ServerSource:
    version = None

    def __init__(self, reference: str, client: Client) -> None:
        self.reference, self._client = reference, client

    @property
    def name(self) -> str:
        return self._client.models(self.reference)[0].name

    def halt(self) -> Halt:
        return self._client.halt(self.reference)

    def card(self) -> Card:
        return self._client.models(self.reference)[0].card

    def decide(self, question: Question) -> Decision:
        return self._client.decide_many([question])[0]


class LocalSource:
    """Follows an alias. A bare name keeps its version, since a new one never goes live by itself."""

    def __init__(self, reference: str) -> None:
        self._is_file = reference.lower().endswith(".onnx")
        self._model = load(reference) if self._is_file else None
        self.reference = (
            reference if self._is_file or "@" in reference else str(Registry().resolve(reference))
        )
        name, _, self._tag = self.reference.partition("@")
        self.name = Path(reference).resolve().name if self._is_file else Registry().stored_name(name)

    @property
    def version(self) -> Version | None:
        return self._model.version if self._model else None

    def halt(self) -> Halt:
        return Halt.NONE if self._is_file else halt_of(self.name)

    def card(self) -> Card:
        try:
            return self._current().card
        except BarsmithError:
            if self.halt() and (card := any_card(self.name, self._tag, Registry())):
                return card  # so that a bridge can start, and obey the halt
            raise

    def decide(self, question: Question) -> Decision:
        return self._current().decide(question)

    def _current(self) -> Model:
        if self._model is None or (not self._is_file and Registry().resolve(self.reference) != self.version):
            self._model = load(self.reference)
        return self._model
