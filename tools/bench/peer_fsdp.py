"""One rank of llama.yaml under PyTorch's FSDP2, with a unit for each block: peer_fsdp.py TEXT STEPS"""

import json
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from other_models import llama
from peer import WARMUP, loss_of


def main() -> None:
    text, steps = Path(sys.argv[1]), int(sys.argv[2])
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    torch.manual_seed(0)
    model, (inputs, targets), batch_size = llama(text)
    for module in [*(block for block in model.modules() if type(block).__name__ == "LlamaDecoderLayer"), model]:
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.01, fused=True)
    clock = [time.perf_counter()]
    for batch in torch.split(torch.randperm(len(inputs)), batch_size)[: WARMUP + steps]:
        rows = batch.chunk(dist.get_world_size())[dist.get_rank()]
        torch.autograd.backward(loss_of(model(inputs[rows]), targets[rows]))
        optimizer.step()
        optimizer.zero_grad()
        clock.append(time.perf_counter())
    if dist.get_rank() == 0:
        print(json.dumps({"ms_per_step": 1e3 * (clock[-1] - clock[WARMUP]) / steps}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
