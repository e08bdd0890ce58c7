"""The training loop that every task shares. It is seeded, and resumes from its checkpoint."""

import copy
import hashlib
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from geotobacco.core.errors import Refusal
from geotobacco.core.progress import track
from geotobacco.learn.export import to_bytes

Batch = tuple[Tensor, ...]
CHECKPOINT_EVERY_S = 30.0


@dataclass(frozen=True)
class Task:
    """What a subject hands to the loop."""

    batch: Callable[[np.random.Generator], Batch]
    loss: Callable[[nn.Module, Batch], Tensor]
    #: Differs whenever the data or the network does, so that no stale checkpoint is resumed.
    fingerprint: str


def fingerprint(net: nn.Module, data: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in (*data, *(tensor.numpy() for tensor in net.state_dict().values())):
        digest.update(array.tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    seed: int = 0
    weight_decay: float = 0.05
    #: Patches in a step. By default, the task's own number.
    batch: int | None = None

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / (0.03 * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


def fit(net: nn.Module, task: Task, schedule: Schedule, checkpoint: Path, device: str) -> nn.Module:
    """Train, and return the running average of the weights, on the CPU and ready to predict.

    Each step draws from its own seed, so a resumed run ends as an unbroken one would.
    """
    net = net.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    average = copy.deepcopy(net).eval()
    both = nn.ModuleDict({"net": net, "average": average})
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=schedule.weight_decay, fused=True)
    key = f"{task.fingerprint} {schedule}"
    first = _restore(checkpoint, key, both, optimizer)
    due = time.monotonic() + CHECKPOINT_EVERY_S
    for step in track(range(first, schedule.steps), "Training", schedule.steps, first):
        rng = np.random.default_rng([schedule.seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        optimizer.param_groups[0]["lr"] = schedule.rate_at(step)
        loss = task.loss(net, tuple(part.to(device) for part in task.batch(rng)))
        if not loss.isfinite():
            raise Refusal(f"Training diverged at step {step}. Lower --learning-rate.")
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 5.0)
        optimizer.step()
        _follow(average, net, share=max(0.002, 10 / (step + 10)))
        if (now := time.monotonic()) >= due or step + 1 == schedule.steps:
            _save(checkpoint, key, step + 1, both, optimizer)
            # A large network's checkpoint takes seconds to write, so it is written less often.
            due = time.monotonic() + CHECKPOINT_EVERY_S * max(1, time.monotonic() - now)
    return average.cpu()


@torch.no_grad()
def _follow(average: nn.Module, net: nn.Module, share: float) -> None:
    for old, new in zip(*([*n.parameters(), *n.buffers()] for n in (average, net)), strict=True):
        if old.is_floating_point():
            old.lerp_(new, share)


def _save(
    path: Path, key: str, step: int, nets: nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    tensors = dict(nets.state_dict())
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items()}
    unfinished = path.with_name(path.name + ".part")
    unfinished.write_bytes(to_bytes(tensors, {"key": key, "step": str(step)}))
    unfinished.replace(path)


def _restore(path: Path, key: str, nets: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Load a checkpoint of the same run, if there is one, and return the next step."""
    if not path.exists():
        return 0
    with safe_open(path, "pt") as file:
        saved = file.metadata()
    if saved["key"] != key:
        return 0
    tensors = load_file(path)
    nets.load_state_dict({name: tensors.pop(name) for name in nets.state_dict()})
    parameters = optimizer.param_groups[0]["params"]
    for name, tensor in tensors.items():
        _, index, part = name.split(".")
        parameter = parameters[int(index)]
        # The fused optimizer needs its state in each parameter's own memory layout.
        like = parameter if tensor.ndim else parameter.new_empty(())
        optimizer.state[parameter][part] = torch.empty_like(like).copy_(tensor)
    return int(saved["step"])
