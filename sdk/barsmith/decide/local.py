"""Deciding in the caller's own process."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from barsmith.artifact.halts import Halt, halt_of
from barsmith.artifact.registry import Registry
from barsmith.decide.answering import Answerer
from barsmith.decide.decision import Decision
from barsmith.decide.freshness import time_on
from barsmith.decide.question import Question
from barsmith.errors import BarsmithError
from barsmith.market.clocks import clock

if TYPE_CHECKING:
    from barsmith.artifact.model import Model


def decide(model: "Model", question: Question, halt: Halt | None = None) -> Decision:
    """What a server would answer. `halt` stands in for the model's present one."""
    version = model.version
    if halt is None:
        halt = halt_of(version.name, Registry(version.folder.parents[2])) if version else Halt.NONE
    answerer = Answerer(model.card, model.run, *((version.name, version.number) if version else ("", 0)))
    if isinstance(reply := answerer.answer([question], halt)[0], BarsmithError):
        raise reply
    return Decision(reply)


def replay(model: "Model", question: Question, then: Decision, utc: float) -> Decision:
    """A question of the past, under the halt and at the time of the decision that it got `then`."""
    if then.blocked:
        now = question.now or time_on(clock(question.clock), int(utc))
        return decide(model, question._replace(with_extras=True, now=now), then.halt)
    return decide(model, question._replace(with_extras=True, history=True), then.halt)


def predict(model: "Model", bars: Any, account: ArrayLike | None, **options: Any) -> Decision:
    return decide(model, Question.about("", model.card, bars, account, **options))
