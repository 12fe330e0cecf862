"""verl's resource pools and worker groups, as they are. The workers hold no model, and use gloo for NCCL."""

import os
import time

import pytest
import ray
import torch
from omegaconf import OmegaConf
from verl import DataProto
from verl.single_controller.base import Worker
from verl.single_controller.base.decorator import Dispatch, register
from verl.single_controller.ray.base import (
    RayClassWithInitArgs,
    RayResourcePool,
    RayWorkerGroup,
    ResourcePoolManager,
    create_colocated_worker_cls,
    split_resource_pool,
)
from verl.trainer.constants_ppo import get_ppo_ray_runtime_env

PLACES = [("127.0.0.1", "0"), ("127.0.0.1", "1"), ("127.0.0.2", "0"), ("127.0.0.2", "1")]


@ray.remote
class Role(Worker):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    @register(Dispatch.ONE_TO_ALL)
    def place(self):
        return ray.util.get_node_ip_address(), os.environ["CUDA_VISIBLE_DEVICES"]

    @register(Dispatch.ONE_TO_ALL)
    def all_reduce(self):
        torch.distributed.init_process_group("gloo")
        total = torch.tensor(self.rank + 1)
        torch.distributed.all_reduce(total)
        return int(total)

    @register(Dispatch.DP_COMPUTE_PROTO)
    def scale(self, data):
        return DataProto.from_dict({"x": data.batch["x"] * self.factor})

    @register(Dispatch.DP_COMPUTE_PROTO, blocking=False)
    def scale_later(self, data):
        return self.scale(data)


def test_colocated_roles_compute_on_batches_and_share_gpus_with_a_second_group(two_agents):
    @ray.remote
    class TaskRunner:
        """verl's trainers drive their worker groups from an actor like this."""

        def run(self):
            manager = ResourcePoolManager({"global": [2, 2]}, {"actor": "global"})
            manager.create_resource_pool()
            pool = manager.get_resource_pool("actor")
            roles = {"actor": RayClassWithInitArgs(Role, 2), "critic": RayClassWithInitArgs(Role, 3)}
            groups = RayWorkerGroup(pool, create_colocated_worker_cls(roles)).spawn(roles.keys())
            actor, critic = groups["actor"], groups["critic"]
            assert actor.place() == PLACES
            assert actor.all_reduce() == [10] * 4

            x = torch.arange(8 * 2**18, dtype=torch.float32).view(8, -1)
            future = actor.scale_later(DataProto.from_dict({"x": x}))
            assert torch.equal(critic.scale(future).batch["x"], x * 6)

            upper_half = split_resource_pool(pool, 2)[1]
            assert RayWorkerGroup(upper_half, RayClassWithInitArgs(Role, 1)).place() == PLACES[2:]

    ray.init(runtime_env=OmegaConf.to_container(OmegaConf.create(get_ppo_ray_runtime_env())))
    try:
        ray.get(TaskRunner.remote().run.remote())
    finally:
        ray.shutdown()


def test_group_is_found_by_its_workers_names_and_sees_one_die(driver):
    with pytest.raises(ValueError, match="Total available GPUs 4"):
        ResourcePoolManager({"global": [4, 4]}, {}).create_resource_pool()

    role = RayClassWithInitArgs(Role, 1)
    group = RayWorkerGroup(RayResourcePool([2], max_colocate_count=1), role)
    found = RayWorkerGroup.from_detached(worker_names=group.worker_names, ray_cls_with_init=role)
    assert found.place() == PLACES[:2]
    ray.kill(group.workers[1])
    while group._is_worker_alive(group.workers[1]):
        time.sleep(0.05)
    assert group._is_worker_alive(group.workers[0])
