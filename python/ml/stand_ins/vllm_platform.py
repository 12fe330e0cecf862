"""A platform that asks Ray for GPUs as CUDA's does, and computes on the CPU."""

from typing import Any, ClassVar

from vllm.platforms.interface import Platform, PlatformEnum


class SimulatedPlatform(Platform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT
    device_name = "cpu"
    device_type = "cpu"
    dist_backend = "gloo"
    ray_device_key = "GPU"
    device_control_env_var = "CUDA_VISIBLE_DEVICES"
    ray_noset_device_env_vars: ClassVar[list[str]] = ["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"]

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        vllm_config.parallel_config.worker_cls = "vllm_worker.CountingWorker"

    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def device_count(cls) -> int:
        return 2

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False
