"""The algorithm: one member's networks and its two losses."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from barsmith.learn import Agent, Batch, Noise, Session, Sparsity, Trainer, Update
from barsmith.policy import Policy
from barsmith_td3.networks import Actor, Critics
from barsmith_td3.settings import TD3Config


class TD3(Trainer):
    def train(self, session: Session) -> Policy:
        return session.reinforce(lambda index: TD3Agent(self.config, session, index))


class Networks(nn.Module):
    def __init__(self, config: TD3Config, session: Session) -> None:
        super().__init__()
        self.encoder, width = session.encoder()
        self.actor_encoder = None if config.shared_encoder else session.encoder()[0]
        self.actor = Actor(width, config.hidden, sizing=session.data.sizing if config.forecast else None)
        self.critics = Critics(width, config.hidden, session.data.sizing)

    def choose(self, observation: Tensor, market: Tensor, account: Tensor) -> Tensor:
        """`market` is the critics' encoding of the observation."""
        return self.actor(market if self.actor_encoder is None else self.actor_encoder(observation), account)


class TD3Agent(Agent):
    """Q is in units of one bar's reward at full exposure, so the same settings fit every market."""

    def __init__(self, config: TD3Config, session: Session, index: int) -> None:
        super().__init__()
        self.config, self.reward_unit = config, session.reward_unit
        self.live = Networks(config, session)
        self.target = deepcopy(self.live).requires_grad_(False)
        self.smoothing, self.sparsity = Noise(), Sparsity(session, index)
        self.regularizer = session.regularizer

    def updates(self) -> list[Update]:
        config, live = self.config, self.live
        actor = [live.actor] if live.actor_encoder is None else [live.actor_encoder, live.actor]
        return [
            Update(self.critic_loss, [live.encoder, live.critics], config.critic_learning_rate),
            Update(
                self.actor_loss,
                actor,
                config.actor_learning_rate,
                every=config.policy_delay,
                targets=[(self.target, live)],
                tau=config.tau,
            ),
        ]

    def choose(self, networks: Networks, observation: Tensor, market: Tensor, account: Tensor) -> Tensor:
        """The action of the live or the target networks, as the losses see it."""
        return networks.choose(observation, market, account)

    def risk(self, action: Tensor) -> Tensor:
        return self.config.risk_aversion * self.live.critics.sizing.exposure(action).square()

    def critic_loss(self, batch: Batch) -> Tensor:
        config, live, target = self.config, self.live, self.target
        with torch.no_grad():
            market = target.encoder(batch.next_observation)
            action = self.choose(target, batch.next_observation, market, batch.next_account)
            limit = config.target_noise_clip
            noise = (self.smoothing.normal(*action.shape) * config.target_noise).clamp(-limit, limit)
            action = (action + noise).clamp(-1, 1)
            future = target.critics(market, batch.next_account, action).amin(0) - self.risk(action)
            wanted = torch.addcmul(batch.reward / self.reward_unit, batch.alive, future, value=config.gamma)
        values = live.critics(live.encoder(batch.observation), batch.account, batch.action)
        loss = nn.functional.mse_loss(values, wanted.expand_as(values))
        # With a forecast there is no luck to memorise, and decay would flatten the value of holding.
        return self.sparsity(loss, live.encoder, None if config.forecast else live.critics.layers.weights)

    def actor_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            market = self.live.encoder(batch.observation)
        action = self.choose(self.live, batch.observation, market, batch.account)
        loss = self.actor_objective(batch, market, action)
        return loss if self.regularizer is None else loss + self.regularizer(batch, action)

    def actor_objective(self, batch: Batch, market: Tensor, action: Tensor) -> Tensor:
        config, live = self.config, self.live
        value, exposure = live.critics.first(market, batch.account, action)
        loss = -torch.addcmul(value, exposure, exposure, value=-config.risk_aversion).mean()
        if config.normalize_q:
            loss = loss / value.detach().abs().mean()
        return loss

    # The target networks trade: as a running average of the live ones, they have less noise from the batches.

    def encode(self, observation: Tensor) -> Tensor:
        target = self.target
        return (target.encoder if target.actor_encoder is None else target.actor_encoder)(observation)

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        return self.target.actor(market, account)
