"""FastVideo's cluster set-up, Ray executor and worker, round fastvideo_stand_in.py."""

import fastvideo_stand_in
import ray
import torch
from fastvideo.pipelines.pipeline_batch_info import ForwardBatch
from fastvideo.worker.ray_distributed_executor import RayDistributedExecutor


class Executor(RayDistributedExecutor):
    # This release leaves two abstract methods undefined, so its class cannot be instantiated, under Ray either.
    set_log_queue = clear_log_queue = None


def test_executor_runs_a_forward_pass_over_two_nodes(two_agents):
    arguments = fastvideo_stand_in.Arguments(
        model_path="none", distributed_executor_backend="ray", num_gpus=4, sp_size=4, tp_size=1
    )
    executor = Executor(arguments)
    try:
        assert executor.collective_rpc(fastvideo_stand_in.place) == [
            ("127.0.0.1", 0, 0, "0,1"),
            ("127.0.0.1", 1, 1, "0,1"),
            ("127.0.0.2", 2, 0, "0,1"),
            ("127.0.0.2", 3, 1, "0,1"),
        ]
        latents = torch.arange(2**20, dtype=torch.float32)
        batch = ForwardBatch(data_type="video", latents=latents, return_frames=True)
        assert torch.equal(executor.execute_forward(batch, arguments).output, latents * 10)
    finally:
        executor.shutdown()
        ray.shutdown()
