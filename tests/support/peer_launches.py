"""Runs PyTorch's tuned loops on the preloaded simulated GPU, and prints its log after 2 and 4 steps of each as JSON."""

import json
import os
from pathlib import Path

import torch

# First, because `transformers` must not take this PyTorch for one with CUDA while it is imported.
from gpu_peer import Loop
from gpu_workloads import variants

# A build for the CPU refuses CUDA in Python, though its dispatcher now has the kernels.
torch.cuda._lazy_init = lambda: None
torch.cuda.is_available = lambda: True
torch.cuda.is_bf16_supported = lambda *_, **__: True
torch.cuda.is_current_stream_capturing = lambda: False
torch.Stream = lambda _: torch.accelerator.current_stream()  # The simulated GPU has one.
torch.backends.cudnn.benchmark = True


def logs_of(workload):
    log = Path(os.environ["SIMULATED_GPU_LOG"])
    loop = Loop(workload, torch.device("cuda", 0))
    log.write_text("")
    for _ in range(2):
        loop.step()
        loop.step()
        yield log.read_text()


print(json.dumps({name: list(logs_of(workload)) for name, workload in variants(keeps_depth=True).items()}))
