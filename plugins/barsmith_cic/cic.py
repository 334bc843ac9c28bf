"""The algorithm: discover skills, or take another version's, and then learn when to use which."""

from contextlib import nullcontext
from functools import partial

from barsmith import InputError
from barsmith.learn import NeighbourTargets, Session, Stage, Trainer
from barsmith.policy import Policy
from barsmith_cic.discovery import Discovery
from barsmith_cic.networks import Skills
from barsmith_cic.practice import Practice
from barsmith_cic.profiles import STAGE
from barsmith_cic.reuse import source_of
from barsmith_cic.scheduling import FixedSkill, Scheduler
from barsmith_cic.settings import CICConfig
from barsmith_cic.survey import survey

MOST_SKILL_STEPS = 3000


class CIC(Trainer):
    config: CICConfig

    def train(self, session: Session) -> Policy:
        config, skills = self.config, self.skills(session)
        if config.fixed_skill:
            session.note("This version keeps to one skill. Nothing has checked that it makes a profit.")
            return session.ensemble([FixedSkill(skills, config.fixed_skill)])
        data = session.experience
        if config.neighbour_reward:
            data = NeighbourTargets(
                data, session.recipe.seed, count=config.neighbours, reward_share=config.neighbour_reward
            )
        return session.reinforce(partial(Scheduler, config, session, skills), data)

    def skills(self, session: Session) -> Skills:
        """Stage 1's encoder and actor, frozen."""
        config, source = self.config.skills, source_of(session.recipe.dump())
        if source is None and session.recipe.dataset:
            raise InputError(
                "Skills are discovered in the simulator, which --dataset forbids: take those of a version "
                "with --set skills_from=MODEL."
            )
        steps = 0 if source else config.steps or min(session.steps, MOST_SKILL_STEPS)
        with session.reusing(source) if source and not session.recipe.init else nullcontext():
            stage = Stage(
                STAGE,
                lambda _: Discovery(config, session),
                Practice(config, session),
                steps,
                round_steps=self.config.round_steps,
            )
            learner = session.fit(stage).population.first
        found = survey(learner, session)
        session.report[STAGE].update(survey=found.model_dump(mode="json"), collapse=found.collapse)
        session.note(found.describe())
        if found.warning:
            session.note(found.warning)
        return learner.skills.requires_grad_(False)
