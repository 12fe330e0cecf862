"""A vLLM worker whose model counts: the next token is the last plus the sum over all ranks of (rank + 1)."""

import os
from typing import Any

import ray
import torch
from vllm.distributed import ensure_model_parallel_initialized, get_tp_group, init_distributed_environment
from vllm.v1.kv_cache_layout import KVCacheLayout
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase


class CountingWorker(WorkerBase):  # type: ignore[misc]
    def init_device(self) -> None:
        config = self.parallel_config
        init_distributed_environment(
            config.world_size, self.rank, self.distributed_init_method, self.local_rank, "gloo"
        )
        ensure_model_parallel_initialized(config.tensor_parallel_size, config.pipeline_parallel_size, backend="gloo")

    def load_model(self, **_: object) -> None:
        self.last_tokens: dict[str, int] = {}

    def execute_model(self, scheduler_output: Any) -> ModelRunnerOutput:
        for request in scheduler_output.scheduled_new_reqs:
            self.last_tokens[request.req_id] = request.prompt_token_ids[-1]
        step = torch.tensor(self.rank + 1)
        torch.distributed.all_reduce(step, group=get_tp_group().cpu_group)
        ids = list(scheduler_output.num_scheduled_tokens)
        for request_id in ids:
            self.last_tokens[request_id] += int(step)
        return ModelRunnerOutput(
            req_ids=ids,
            sampled_token_ids=[[self.last_tokens[request_id]] for request_id in ids],
        )

    def place(self) -> dict[str, object]:
        return {
            "ip": ray.util.get_node_ip_address(),
            "local_rank": self.local_rank,
            "gpu": self.parallel_config.assigned_physical_gpu_ids[self.local_rank],
            "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "pid": os.getpid(),
        }

    # The model has no weights and no KV cache.

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def get_kv_cache_layer_configs(self) -> dict[str, object]:
        return {}

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return [layout.name for layout in KVCacheLayout]

    def initialize_from_config(self, config: object) -> None:
        pass

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0, 0)

    def reset_encoder_cache(self) -> None:
        pass
