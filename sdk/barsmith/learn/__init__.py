"""The shared loop, populations and checkpoints, and what a trainer's author builds on."""

from typing import TYPE_CHECKING

from barsmith.lazy import exports

if TYPE_CHECKING:
    from barsmith.learn.arena import Arena as Arena
    from barsmith.learn.ensemble import Ensemble as Ensemble
    from barsmith.learn.environment import TradingEnv as TradingEnv
    from barsmith.learn.environment import TradingVectorEnv as TradingVectorEnv
    from barsmith.learn.experience import Batch as Batch
    from barsmith.learn.experience import Experience as Experience
    from barsmith.learn.experience import Transitions as Transitions
    from barsmith.learn.learner import Agent as Agent
    from barsmith.learn.learner import Learner as Learner
    from barsmith.learn.learner import Noise as Noise
    from barsmith.learn.learner import Regularizer as Regularizer
    from barsmith.learn.learner import Support as Support
    from barsmith.learn.learner import Trainer as Trainer
    from barsmith.learn.learner import Update as Update
    from barsmith.learn.loop import Data as Data
    from barsmith.learn.loop import Fitted as Fitted
    from barsmith.learn.loop import Rows as Rows
    from barsmith.learn.loop import Stage as Stage
    from barsmith.learn.neighbours import NeighbourTargets as NeighbourTargets
    from barsmith.learn.neighbours import RandomEmbedding as RandomEmbedding
    from barsmith.learn.neighbours import nearest as nearest
    from barsmith.learn.offline import Logged as Logged
    from barsmith.learn.population import Population as Population
    from barsmith.learn.recipe import flattened as flattened
    from barsmith.learn.run import section as section
    from barsmith.learn.session import Session as Session
    from barsmith.learn.settings import AgentConfig as AgentConfig
    from barsmith.learn.settings import TrainerConfig as TrainerConfig
    from barsmith.learn.sparsity import Sparsity as Sparsity
    from barsmith.learn.training import restore as restore
else:
    __getattr__, __dir__, __all__ = exports(__name__)
