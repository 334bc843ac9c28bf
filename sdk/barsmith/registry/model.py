"""An artifact with its place in the registry, and its decisions in the caller's own process."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from barsmith.core.errors import BarsmithError, CorruptError, InputError
from barsmith.core.storage import read_file
from barsmith.market.clocks import clock
from barsmith.registry.halts import halt_of
from barsmith.registry.versions import MODEL_FILE, Registry, Version
from barsmith.runtime.artifact import Artifact
from barsmith.runtime.decision import Decision
from barsmith.runtime.halt import Halt
from barsmith.runtime.inference import Inference
from barsmith.runtime.question import Question


class Model(Artifact):
    """`version` is None for a file that is not in the registry."""

    def __init__(self, content: bytes, version: Version | None = None, device: str = "cpu") -> None:
        super().__init__(content, device)
        self.version = version

    def __repr__(self) -> str:
        card = self.card
        return f"<Model {self.version or 'file'}: {card.algorithm}, {card.symbol.name} {card.timeframe}>"

    def predict(self, bars: Any, *, account: ArrayLike | None = None, **options: Any) -> Decision:
        """The decision after the last of `bars`, checked as a server checks it.

        `account` is a row of `ACCOUNT_COLUMNS`, flat by default. `options` are those of `open_market`.
        """
        return self.decide(Question.about("", self.card, bars, account, **options))

    def decide(self, question: Question, halt: Halt | None = None) -> Decision:
        """What a server would answer. `halt` replaces the model's present one."""
        version = self.version
        if halt is None:
            halt = halt_of(version.name, Registry(version.folder.parents[2])) if version else Halt.NONE
        inference = Inference(self.card, self.run, *((version.name, version.number) if version else ("", 0)))
        if isinstance(reply := inference.answer([question], halt)[0], BarsmithError):
            raise reply
        return Decision(reply)

    def replay(self, question: Question, then: Decision, utc: float) -> Decision:
        """Answer an old question again, under the halt and at the time of the decision that it got `then`."""
        if then.blocked:
            now = question.now or clock(question.clock).from_utc(np.array([int(utc)])).item()
            return self.decide(question._replace(with_extras=True, now=now), then.halt)
        return self.decide(question._replace(with_extras=True, history=True), then.halt)


def load(model: "str | PathLike[str] | Version | Model", *, device: str = "cpu") -> Model:
    """`NAME`, `NAME@3`, `NAME@ALIAS`, or the path of an exported `.onnx` file."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike | Version):
        raise InputError(f"A model is a name such as 'eur@1' or an ONNX file, not a {type(model).__name__}.")
    if not isinstance(model, Version):
        if str(model).lower().endswith(".onnx"):
            if not Path(model).is_file():
                raise InputError(f"There is no file {model}.")
            return Model(read_file(Path(model)), device=device)
        model = Registry().resolve(str(model))
    return Model(model.read(), model, device)


def verify(version: Version) -> Model:
    """Check every hash, that the file loads, and that the manifest describes it."""
    contents = {file: version.read(file) for file in {MODEL_FILE, *version.manifest.files}}
    model = Model(contents[MODEL_FILE], version)
    if model.card != version.manifest.card:
        raise CorruptError(f"{version} is damaged: its manifest no longer describes its model.")
    return model
