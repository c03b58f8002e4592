"""How long a workload's products and direct convolutions would take at this machine's best fp32 matmul rate.

ceiling.py WORKLOAD
"""

import json
import sys
import timeit

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from peer import build, loss_of


def flops_a_step(workload: str) -> int:
    model, (inputs, targets), batch_size = build(workload)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        loss_of(model(inputs[:batch_size]), targets[:batch_size]).backward()
    return counter.get_total_flops()


def best_rate() -> float:
    """Of MKL and oneDNN, over some sizes."""

    def rate(size: int, by_onednn: bool) -> float:
        matrix = torch.randn(size, size).to_mkldnn() if by_onednn else torch.randn(size, size)
        return 2 * size**3 / min(timeit.repeat(lambda: torch.nn.functional.linear(matrix, matrix), number=1, repeat=20))

    return max(rate(size, by_onednn) for size in (512, 1024, 2048) for by_onednn in (False, True))


if __name__ == "__main__":
    fastest = best_rate()
    print(json.dumps({"ms": 1e3 * flops_a_step(sys.argv[1]) / fastest, "gflops": fastest / 1e9}))
