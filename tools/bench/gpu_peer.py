"""Time a GPU workload in PyTorch's tuned loop, and write the figures as JSON.

The loop has bf16 autocast, fused attention, a fused optimizer, channels-last convolutions timed by cuDNN, and clipping
through `_foreach_` operators. It never waits for the GPU. Its batches lie ready in pinned memory, so it has no loader
to pay for, and a second stream copies each while the step before runs.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gpu_data import text_batches
from gpu_models import build_model
from gpu_workloads import CLASSES, WINDOWS, WORKLOADS, Settings, Workload, reduced

Batch = tuple[Tensor, ...]


def host_batches(workload: Workload) -> list[Batch]:
    if workload.model != "resnet":
        return [tuple(map(torch.from_numpy, arrays)) for arrays in text_batches(workload)]
    shape = workload.batch_size, 3, workload.length, workload.length
    return [(torch.randn(shape), torch.randint(CLASSES["resnet"], shape[:1])) for _ in range(2)]


def uploaded(batches: list[Batch], device: torch.device) -> Iterator[Batch]:
    """Without end."""
    if device.type == "cpu":
        yield from itertools.cycle(batches)
    computing, copying = torch.accelerator.current_stream(), torch.Stream(device)
    for batch in itertools.cycle([[tensor.pin_memory() for tensor in batch] for batch in batches]):
        if not batch[0].is_floating_point():  # Ids are too few for a second stream to pay.
            yield tuple(tensor.to(device, non_blocking=True) for tensor in batch)
            continue
        with copying:
            copies = tuple(tensor.to(device, non_blocking=True) for tensor in batch)
        computing.wait_stream(copying)
        for copy in copies:
            copy.record_stream(computing)
        yield copies


class Loop:
    def __init__(
        self, workload: Workload, device: torch.device, dtype: torch.dtype = torch.bfloat16, compiles: bool = False
    ) -> None:
        self.device, self.dtype, self.grad_clip_norm = device, dtype, workload.grad_clip_norm
        self.batches = uploaded(host_batches(workload), device)
        with device:
            self.model = build_model(workload, dtype).train()
        self.trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        [(name, settings)] = workload.optimizer.items()
        optimizer = torch.optim.SGD if name == "sgd" else torch.optim.AdamW
        self.optimizer = optimizer(self.trained, fused=True, **settings)
        self.loss_of: Callable[..., Tensor] = torch.compile(self.forward) if compiles else self.forward

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if inputs.dim() == 4:
            inputs = inputs.to(self.dtype, memory_format=torch.channels_last)
        return F.cross_entropy(self.model(inputs).flatten(0, -2), targets.flatten())

    def step(self) -> Tensor:
        """Returns the loss, which is still on the device."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            loss = self.loss_of(*next(self.batches))
        torch.autograd.backward(loss)
        if self.grad_clip_norm:
            nn.utils.clip_grad_norm_(self.trained, self.grad_clip_norm, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)
        return loss.detach()


def time_window(loop: Loop, steps: int) -> tuple[float, float]:
    """Milliseconds a step, until the device has finished the last; and that step's loss."""
    start = time.perf_counter()
    losses = [loop.step() for _ in range(steps)]
    loss = losses[-1].item()  # The copy queues behind the optimizer's kernels.
    return 1e3 * (time.perf_counter() - start) / steps, loss


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.memory_reserved()  # The allocator keeps what it needed at a step's peak.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def measure(workload: Workload, device: torch.device, compiles: bool) -> Settings:
    loop = Loop(workload, device, compiles=compiles)
    _warm_up, *windows = (time_window(loop, workload.window) for _ in range(1 + WINDOWS))
    return {
        "device": loop.trained[0].device.type,
        "step_ms": [milliseconds for milliseconds, _ in windows],
        "loss": windows[-1][1],
        "peak_bytes": peak_bytes(device),
        "trained_parameters": sum(parameter.numel() for parameter in loop.trained),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("output", type=Path, help="the file for the figures")
    parser.add_argument("--compile", action="store_true", help="put the model and the loss through torch.compile")
    parser.add_argument("--rehearse", action="store_true", help="use the CPU, and the reduced size")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    workload = reduced(WORKLOADS[args.workload]) if args.rehearse else WORKLOADS[args.workload]
    device = torch.device("cpu" if args.rehearse else "cuda")
    args.output.write_text(json.dumps(measure(workload, device, args.compile)))


if __name__ == "__main__":
    main()
