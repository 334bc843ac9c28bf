"""Where the bridge's decisions come from: a server, or a model in this process.

`halt` works even if the version is damaged. `card` is of the version that the reference points at now.
"""

from pathlib import Path

from barsmith.client import Client, Decision, Question
from barsmith.core.errors import BarsmithError
from barsmith.registry.halts import any_card, halt_of
from barsmith.registry.model import Model, load
from barsmith.registry.versions import Registry, Version
from barsmith.runtime.card import Card
from barsmith.runtime.halt import Halt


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
        is_bare_name = not self._is_file and "@" not in reference
        self.reference = str(Registry().resolve(reference)) if is_bare_name else reference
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


DecisionSource = ServerSource | LocalSource
