"""Members of one design, held as stacked tensors and run as one module."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.fx.node import map_aggregate

from barsmith.core.errors import InputError, PluginError
from barsmith.learn.learner import Learner, Regularizer

Member = TypeVar("Member", bound=Learner)


class Population(Generic[Member]):
    """Each member's tensors are views of the stacked ones, so a member is always an ordinary module too."""

    def __init__(self, members: Sequence[Member], device: torch.device) -> None:
        self.members, self.device = [member.to(device) for member in members], device
        self.first = self.members[0]
        owned = [dict(member.named_parameters()) | dict(member.named_buffers()) for member in self.members]
        self._names = {id(tensor): name for name, tensor in owned[0].items()}
        self._looped: dict[str, bool] = {}
        self.tensors: dict[str, Tensor] = {}
        regularizers = [part for part in self.first.modules() if isinstance(part, Regularizer)]
        shared = {id(tensor) for part in regularizers for tensor in (*part.parameters(), *part.buffers())}
        for name, tensor in owned[0].items():
            if any(name not in own or own[name].shape != tensor.shape for own in owned):
                raise PluginError(f"Members must have the same shapes, but they differ in '{name}'.")
            if id(tensor) in shared or (len(owned) > 1 and tensor is owned[1][name]):
                continue  # one part, shared by all
            stacked = torch.stack([own[name].detach() for own in owned])
            for own, view in zip(owned, stacked, strict=True):
                own[name].data = view
            self.tensors[name] = stacked.requires_grad_(tensor.requires_grad)
        # A single member is fastest when it is called directly.
        self._leaves = owned[0] if len(owned) == 1 else self.tensors

    def __len__(self) -> int:
        return len(self.members)

    def leaves(self, modules: Iterable[nn.Module]) -> list[Tensor]:
        """The tensors to optimise for these modules of the first member."""
        names = dict.fromkeys(self._names[id(p)] for module in modules for p in module.parameters())
        return [self._leaves[name] for name in names]

    def map(self, method: str, *shared: Any, each: Sequence[Any] = ()) -> Tensor:
        """Call a method on every member, and stack the results. `each` has a row of arguments per member."""
        if len(self) == 1:
            return torch.as_tensor(self.first(method, *shared, *_row(each, 0)))[None]

        def call(tensors: dict[str, Tensor], *own: Any) -> Tensor:
            return functional_call(self.first, tensors, (method, *shared, *own), tie_weights=False)

        if method not in self._looped:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("error", "There is a performance drop")
                    result: Tensor = vmap(call, randomness="different")(self.tensors, *each)
                self._looped[method] = False
                return result
            except (RuntimeError, UserWarning):
                self._looped[method] = True  # a real bug raises again in the loop below
        if not self._looped[method]:
            return vmap(call, randomness="different")(self.tensors, *each)
        rows = zip(*(tensor.unbind() for tensor in self.tensors.values()), strict=True)
        members = (dict(zip(self.tensors, row, strict=True)) for row in rows)
        return torch.stack([call(tensors, *_row(each, k)) for k, tensors in enumerate(members)])

    def call(self, member: Tensor, method: str, *arguments: Any) -> Tensor:
        """Call a method of one frozen member. `member` is a tensor of one index, so a loss may use it."""
        index = member % len(self)
        own = {name: tensor.detach().index_select(0, index)[0] for name, tensor in self.tensors.items()}
        return functional_call(self.first, own, (method, *arguments), tie_weights=False)

    def train(self, mode: bool) -> None:
        for member in self.members:
            member.train(mode)

    def state(self) -> dict[str, Tensor]:
        return {name: tensor.detach().clone() for name, tensor in self.tensors.items()}

    def load(self, state: Mapping[str, Tensor], source: str = "the checkpoint") -> None:
        for name, tensor in self.tensors.items():
            if name not in state or state[name].shape != tensor.shape:
                theirs = f"the shape {list(state[name].shape)}" if name in state else "no such weights"
                raise InputError(
                    f"The networks of {source} do not fit these settings: '{name}' needs the shape "
                    f"{list(tensor.shape)} (members first), but it has {theirs}."
                )
            tensor.detach().copy_(state[name])


def _row(arguments: Sequence[Any], member: int) -> Any:
    return map_aggregate(tuple(arguments), lambda rows: rows[member])  # type: ignore[index]
