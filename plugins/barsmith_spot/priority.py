"""Episode priority by return."""

import torch
from torch import Tensor

from barsmith.learn import Batch, OfflineBuffer, Transitions

HALF_WAY = 0.9


def episode_weights(returns: Tensor) -> Tensor:
    """The article's weights: they rise with the return, and fall off fast below the best fifth."""
    best = returns.max()
    floor = returns.min() - 0.1 * best.abs()
    if best <= floor:
        return torch.ones_like(returns)
    height, reach = (returns - floor) / (best - floor), float(best - returns.quantile(0.8)) or 1
    return height / (height + HALF_WAY) * ((returns - best) / reach).exp()


class Prioritised(Transitions):
    """Samples an episode by its weight, then one of its transitions uniformly."""

    def __init__(self, logged: OfflineBuffer) -> None:
        super().__init__(logged.observations, 0, logged.batch_size)
        self.rows, self.values = logged.rows, logged.values
        # On the CPU, where sums come out the same every time.
        _, episode, lengths = logged.episodes.unique(return_inverse=True, return_counts=True)
        returns = episode.bincount(self.total_rewards.cpu().double())
        reached = (episode_weights(returns) / lengths)[episode].cumsum(0)
        self.reached = (reached / reached[-1]).to(self.values.device)

    def sample(self, generator: torch.Generator) -> Batch:
        draws = torch.rand(self.batch_size, generator=generator, device=generator.device, dtype=torch.float64)
        return self.batch(torch.searchsorted(self.reached, draws))
