"""One rank of peer.py's tuned loop under PyTorch's DistributedDataParallel: peer_ddp.py WORKLOAD STEPS"""

import json
import sys
import time

import torch
import torch.distributed as dist

from peer import WARMUP, build, loss_of, make_optimizer


def main() -> None:
    workload, steps = sys.argv[1], int(sys.argv[2])
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model, (inputs, targets), batch_size = build(workload)
    if workload != "mlp":
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        for parameter in model.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    parallel = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = make_optimizer(workload, model, fused=True)
    clock = [time.perf_counter()]
    while len(clock) <= WARMUP + steps:
        for batch in torch.randperm(len(inputs)).split(batch_size)[: min(len(inputs) // batch_size, WARMUP + steps)]:
            rows = batch.chunk(dist.get_world_size())[dist.get_rank()]
            torch.autograd.backward(loss_of(parallel(inputs[rows]), targets[rows]))
            optimizer.step()
            optimizer.zero_grad()
            clock.append(time.perf_counter())
    if dist.get_rank() == 0:
        print(json.dumps({"ms_per_step": 1e3 * (clock[WARMUP + steps] - clock[WARMUP]) / steps}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
