"""Importing this gives FastVideo a platform that computes on the CPU, and a pipeline that holds no model."""

import os
from typing import Any

import fastvideo.platforms
import ray
import torch
from fastvideo.distributed import get_sp_group, parallel_state
from fastvideo.fastvideo_args import FastVideoArgs
from fastvideo.platforms.cpu import CpuPlatform
from fastvideo.worker import gpu_worker


class Arguments(FastVideoArgs):  # type: ignore[misc]
    """Unpickling these is what makes a worker import this module."""


class SimulatedPlatform(CpuPlatform):  # type: ignore[misc]
    ray_device_key = "GPU"
    device_control_env_var = "CUDA_VISIBLE_DEVICES"


class Pipeline:
    """Multiplies the latents by the sum over all ranks of (rank + 1)."""

    def __init__(self, arguments: FastVideoArgs) -> None:
        self.group = get_sp_group()

    def forward(self, batch: Any, arguments: FastVideoArgs) -> Any:
        batch.output = batch.latents * (self.group.rank + 1)
        torch.distributed.all_reduce(batch.output, group=self.group.cpu_group)
        return batch


def place(worker: Any) -> tuple[str, int, int, str]:
    return ray.util.get_node_ip_address(), worker.rank, worker.local_rank, os.environ["CUDA_VISIBLE_DEVICES"]


fastvideo.platforms._current_platform = SimulatedPlatform()
gpu_worker.build_pipeline = Pipeline
gpu_worker.get_local_torch_device = parallel_state.get_local_torch_device = lambda: torch.device("cpu")
