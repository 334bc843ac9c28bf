"""A peer's TD3 on a full replay buffer. Each line on stdin asks for that many updates; the reply is the rate.

Runs in the peer's own environment: `python trainers.py sb3|d3rlpy DEVICE`.
"""

import sys
import time

import numpy as np
import torch

INPUTS, ACTIONS, HIDDEN, BATCH, TRANSITIONS = 252, 6, [256, 256], 256, 50_000
rng = np.random.default_rng(0)
observations = rng.normal(size=(TRANSITIONS, INPUTS)).astype(np.float32)
actions = rng.uniform(-1, 1, (TRANSITIONS, ACTIONS)).astype(np.float32)
rewards = rng.normal(size=TRANSITIONS).astype(np.float32)


def sb3(device):
    import gymnasium
    from stable_baselines3 import TD3
    from stable_baselines3.common.logger import Logger

    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (INPUTS,))
    env.action_space = gymnasium.spaces.Box(-1, 1, (ACTIONS,))
    model = TD3("MlpPolicy", env, buffer_size=TRANSITIONS, policy_kwargs={"net_arch": HIDDEN}, device=device)
    model.set_logger(Logger(None, []))
    buffer = model.replay_buffer
    buffer.observations[:, 0], buffer.next_observations[:, 0] = observations, np.roll(observations, -1, 0)
    buffer.actions[:, 0], buffer.rewards[:, 0], buffer.full = actions, rewards, True
    return lambda updates: model.train(updates, BATCH)


def d3rlpy(device):
    import d3rlpy

    ends = np.arange(1, TRANSITIONS + 1) % 1000 == 0
    dataset = d3rlpy.dataset.MDPDataset(observations, actions, rewards, np.zeros(TRANSITIONS), ends)
    network = d3rlpy.models.VectorEncoderFactory(HIDDEN)
    config = d3rlpy.algos.TD3Config(
        actor_encoder_factory=network, critic_encoder_factory=network, batch_size=BATCH
    )
    model = config.create(device="cuda:0" if device == "cuda" else "cpu:0")
    model.build_with_dataset(dataset)

    def update(updates):
        for _ in range(updates):
            model.update(dataset.sample_transition_batch(BATCH))

    return update


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr  # the peers log to stdout
    peer, device = sys.argv[1:]
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # as Barsmith trains
    update = {"sb3": sb3, "d3rlpy": d3rlpy}[peer](device)
    for line in sys.stdin:
        began = time.perf_counter()
        update(int(line))
        if device == "cuda":
            torch.cuda.synchronize()
        print(int(line) / (time.perf_counter() - began), file=replies, flush=True)
