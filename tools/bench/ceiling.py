"""The limit of a workload: the operations in a step's products and direct convolutions, and the best fp32 rate.

ceiling.py WORKLOAD
"""

import json
import math
import sys
import timeit
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from peer import job_for


def convolution_backward_flops(grad: list[int], _: list[int], weight: list[int], *rest: Any, **__: object) -> int:
    """PyTorch's own formula forgets the groups. Each gradient that is asked for costs what the forward pass does."""
    return 2 * math.prod(grad) * math.prod(weight[1:]) * sum(rest[-1][:2])


def flops_a_step(workload: str) -> float:
    """Of samples on their own, so that no padding counts."""
    job = job_for(workload)
    samples = 48 if workload == "bert" else 1  # Its lengths vary.
    formulas = {torch.ops.aten.convolution_backward: convolution_backward_flops}
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        for _ in range(samples):
            job.loss_of(job.draw(1)).backward()
    return counter.get_total_flops() * job.batch_size / samples


def best_rate() -> float:
    """Of MKL and oneDNN, over some sizes."""

    def rate(size: int, by_onednn: bool) -> float:
        matrix = torch.randn(size, size).to_mkldnn() if by_onednn else torch.randn(size, size)
        return 2 * size**3 / min(timeit.repeat(lambda: torch.nn.functional.linear(matrix, matrix), number=1, repeat=20))

    return max(rate(size, by_onednn) for size in (512, 1024) for by_onednn in (False, True))


if __name__ == "__main__":
    torch.manual_seed(0)
    fastest = best_rate()
    print(json.dumps({"ms": 1e3 * flops_a_step(sys.argv[1]) / fastest, "gflops": fastest / 1e9}))
