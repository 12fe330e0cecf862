"""SGLang's Ray engine with its real scheduler and model, on the CPU by way of sglang_stand_in.py."""

import ray
from ray.experimental.state.api import get_actor
from sglang.srt.ray.engine import RayEngine
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The actors walked onto the stage and"


def test_engine_over_two_nodes_says_what_transformers_says(driver, model):
    engine = RayEngine(
        model_path=model,
        tp_size=2,
        nnodes=2,
        device="cpu",
        dtype="float32",
        attention_backend="torch_native",
        disable_overlap_schedule=True,
        max_total_tokens=256,
    )
    try:
        schedulers = engine._scheduler_init_result.scheduler_actors
        nodes = [get_actor(actor._actor_id.hex()).node_id for actor in schedulers]
        assert nodes == [node["NodeID"] for node in ray.nodes()]
        text = engine.generate(PROMPT, {"temperature": 0, "max_new_tokens": 8})["text"]
    finally:
        engine.shutdown()

    tokenizer = AutoTokenizer.from_pretrained(model)
    alone = AutoModelForCausalLM.from_pretrained(model).generate(
        **tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=8, do_sample=False
    )
    assert PROMPT + text == tokenizer.decode(alone[0])
