"""Stable-Baselines3's SAC, trained on Barsmith's Gymnasium environment."""

from stable_baselines3 import SAC
from torch import nn

from barsmith import hookimpl
from barsmith.learn import TradingEnv, Trainer


class Sac(Trainer):
    def train(self, session):
        env = TradingEnv(session)
        network = {"net_arch": [64, 64]}
        sac = SAC(
            "MlpPolicy",
            env,
            gamma=0.5,
            buffer_size=100_000,
            learning_starts=20,
            policy_kwargs=network,
            seed=session.recipe.seed,
            device=session.device,
        )
        actor = sac.learn(sac.learning_starts + session.steps).actor  # it only collects at first
        return env.policy(nn.Sequential(actor.latent_pi, actor.mu, nn.Tanh()))  # its mean action


@hookimpl
def register_trainers(register):
    register("sb3-sac", Sac, help="Soft actor-critic from Stable-Baselines3.")
