"""Mamba's selective scan (Gu and Dao 2023) in plain PyTorch, for a state of size one.

The recurrence is solved by pairing neighbours: linear work in a logarithmic number of steps. It
only multiplies decays between 0 and 1, so nothing can overflow, as it can in the forms that divide
by a cumulative product.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def selective_scan(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """``y[t] = c[t] h[t] + d x[t]``, where ``h[t] = exp(delta[t] a) h[t-1] + delta[t] b[t] x[t]``.

    ``x`` and ``delta`` are (..., length, channels), and the rest broadcast to that. The result is
    in float32 or better, since half precision cannot hold a slow decay.
    """
    dtype = torch.promote_types(x.dtype, torch.float32)
    x, delta, a, b, c, d = (each.to(dtype) for each in (x, delta, a, b, c, d))
    solve = _Recurrence.apply if torch.is_grad_enabled() else _solve
    return torch.addcmul(d * x, c, solve((delta * a).exp(), delta * b * x))


def _delayed(values: Tensor) -> Tensor:
    return functional.pad(values[..., :-1, :], (0, 0, 1, 0))


def _solve(decay: Tensor, drive: Tensor) -> Tensor:
    """``h[t] = decay[t] h[t-1] + drive[t]``, from a state of zero."""
    length = int(drive.shape[-2])
    if length == 1:
        return drive
    if length % 2:
        return _solve(*(functional.pad(each, (0, 0, 0, 1)) for each in (decay, drive)))[..., :-1, :]
    decay_0, decay_1 = decay[..., 0::2, :], decay[..., 1::2, :]
    drive_0, drive_1 = drive[..., 0::2, :], drive[..., 1::2, :]
    odd = _solve(decay_0 * decay_1, torch.addcmul(drive_1, decay_1, drive_0))
    even = torch.addcmul(drive_0, decay_0, _delayed(odd))
    return torch.cat([even, odd], dim=-1).reshape([int(side) for side in drive.shape])


class _Recurrence(torch.autograd.Function):
    """The gradient is the same recurrence run backwards, so no level's values need be kept."""

    @staticmethod
    def forward(ctx: Any, decay: Tensor, drive: Tensor) -> Tensor:
        states = _solve(decay, drive)
        ctx.save_for_backward(decay, states)
        return states

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        decay, states = ctx.saved_tensors
        of_drive = _solve(_delayed(decay.flip(-2)), gradient.flip(-2)).flip(-2)
        return of_drive * _delayed(states), of_drive
