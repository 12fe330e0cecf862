"""A platform plug-in that also replaces SGLang's scheduler, which is what loads and runs the model."""

import importlib.machinery
import os
import sys
import threading
from typing import Any

import ray
import torch
import torch.distributed as dist


class Scheduler:
    """Meets the other ranks at the address that the engine chose, and says where each is."""

    def __init__(self, **_: object) -> None:
        from sglang.srt.runtime_context import get_parallel

        parallel = get_parallel()
        dist.init_process_group(
            "gloo", f"tcp://{parallel.dist_init_addr}", world_size=parallel.tp_size, rank=parallel.tp_rank
        )
        self.places = [None] * parallel.tp_size
        dist.all_gather_object(self.places, (ray.util.get_node_ip_address(), os.environ["CUDA_VISIBLE_DEVICES"]))

    def get_init_info(self) -> dict[str, object]:
        return {"status": "ready", "max_req_len": 64, "max_req_input_len": 63, "places": self.places}

    def run_event_loop(self) -> None:
        threading.Event().wait()


class ReplaceScheduler:
    """Waits for the scheduler's module, which cannot be imported as early as plug-ins are."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name != "sglang.srt.managers.scheduler":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_replace(module: Any) -> None:
            execute(module)
            module.Scheduler = Scheduler

        spec.loader.exec_module = execute_and_replace
        return spec


def plugin() -> str:
    sys.meta_path.insert(0, ReplaceScheduler)
    torch.cuda.set_device = lambda device: None
    return "sglang.srt.platforms.interface.SRTPlatform"
