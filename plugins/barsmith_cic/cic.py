"""The algorithm: discover skills, or take another version's, and then learn when to use which."""

from functools import partial

from barsmith import InputError
from barsmith.learn import NeighbourTargets, Session, Stage, Trainer
from barsmith.policy import Policy
from barsmith_cic.discovery import Discovery
from barsmith_cic.evaluation import evaluate_skills
from barsmith_cic.networks import Skills
from barsmith_cic.profiles import STAGE
from barsmith_cic.reuse import skills_to_reuse
from barsmith_cic.rollouts import SkillRollouts
from barsmith_cic.scheduling import FixedSkill, Scheduler
from barsmith_cic.settings import CICConfig

MOST_SKILL_STEPS = 3000


class CIC(Trainer):
    config: CICConfig
    reuses = staticmethod(skills_to_reuse)

    def train(self, session: Session) -> Policy:
        config, skills = self.config, self.skills(session)
        if config.fixed_skill:
            session.note("This version always uses one skill. Nothing has checked that it makes a profit.")
            return session.ensemble([FixedSkill(skills, config.fixed_skill)])
        data = session.experience
        if config.neighbour_reward:
            data = NeighbourTargets(
                data, session.recipe.seed, count=config.neighbours, reward_share=config.neighbour_reward
            )
        return session.reinforce(partial(Scheduler, config, session, skills), data)

    def skills(self, session: Session) -> Skills:
        """Stage 1's encoder and actor, frozen."""
        config, reused = self.config.skills, session.parent or self.config.skills_from
        if not reused and session.recipe.dataset:
            raise InputError(
                "Skills are discovered in the simulator, which --dataset forbids: take those of a version "
                "with --set skills_from=MODEL."
            )
        steps = 0 if reused else config.steps or min(session.steps, MOST_SKILL_STEPS)
        data, round_steps = SkillRollouts(config, session), self.config.round_steps
        stage = Stage(STAGE, lambda _: Discovery(config, session), data, steps, round_steps=round_steps)
        # With --init, the skills are the parent's, even if the encoder is reused from another version.
        learner = (
            (session.reusing() if reused and not session.parent else session).fit(stage).population.first
        )
        found = evaluate_skills(learner, session)
        session.record(STAGE, survey=found.model_dump(mode="json"), collapse=found.collapse)
        session.note(found.describe())
        if found.warning:
            session.note(found.warning)
        return learner.skills.requires_grad_(False)
