"""vLLM's front end, engine core, scheduler, cluster set-up and Ray executor, round the stand-ins vllm_*.py."""

import asyncio
import os
import signal

import pytest
import ray
from vllm import LLM, AsyncEngineArgs, SamplingParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError

ENGINE = {
    "distributed_executor_backend": "ray",
    "enforce_eager": True,
    "async_scheduling": False,
    "enable_prefix_caching": False,
    "max_model_len": 64,
}
PROMPT = {"prompt_token_ids": [100]}
THREE_TOKENS = SamplingParams(max_tokens=3, ignore_eos=True)


def test_engine_generates_over_two_nodes_and_notices_a_dead_worker(two_agents, model):
    llm = LLM(model, tensor_parallel_size=4, **ENGINE)  # Its engine core is a subprocess that calls ray.init itself.
    try:
        assert llm.generate(PROMPT, THREE_TOKENS)[0].outputs[0].token_ids == [110, 120, 130]
        places = llm.collective_rpc("place")
        assert [(place["ip"], place["local_rank"], place["gpu"], place["visible"]) for place in places] == [
            ("127.0.0.1", 0, 0, None),
            ("127.0.0.1", 1, 1, None),
            ("127.0.0.2", 0, 0, None),
            ("127.0.0.2", 1, 1, None),
        ]
        os.kill(places[3]["pid"], signal.SIGKILL)
        with pytest.raises(EngineDeadError):
            llm.generate(PROMPT, THREE_TOKENS)
    finally:
        llm.llm_engine.engine_core.shutdown()


def test_engine_in_an_actor_uses_its_bundles_of_a_trainer_group(driver, model):
    """As OpenRLHF and slime place engines: the engine core, spawned by an actor, must find that actor's group."""

    @ray.remote(num_cpus=0)
    class Engine:
        def run(self):
            llm = LLM(model, tensor_parallel_size=2, **ENGINE)
            return llm.generate(PROMPT, THREE_TOKENS)[0].outputs[0].token_ids, llm.collective_rpc("place")

    group = ray.util.placement_group([{"GPU": 1, "CPU": 1}] * 4)
    ray.get(group.ready())
    engine = Engine.options(
        scheduling_strategy=ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group, 2, True),
        runtime_env={"env_vars": {"VLLM_RAY_BUNDLE_INDICES": "2,3", "VLLM_RAY_PER_WORKER_GPUS": "0.2"}},
    ).remote()
    tokens, places = ray.get(engine.run.remote())
    assert tokens == [103, 106, 109]
    assert [(place["ip"], place["gpu"]) for place in places] == [("127.0.0.2", 0), ("127.0.0.2", 1)]


def test_data_parallel_engines_are_actors_on_both_nodes(driver, model):
    async def generate_on_each_rank():
        arguments = AsyncEngineArgs(
            model, data_parallel_size=2, data_parallel_size_local=1, data_parallel_backend="ray", **ENGINE
        )
        engine = AsyncLLM.from_engine_args(arguments)
        try:
            for rank in range(2):
                outputs = [o async for o in engine.generate(PROMPT, THREE_TOKENS, str(rank), data_parallel_rank=rank)]
                assert outputs[-1].outputs[0].token_ids == [101, 102, 103]
            per_node = ray._private.state.available_resources_per_node()
            assert [resources["GPU"] for resources in per_node.values()] == [1, 1]
        finally:
            engine.shutdown()

    asyncio.run(generate_on_each_rank())
