"""SGLang's Ray engine, scheduler actors, tokenizer and detokenizer, round sglang_stand_in.py."""

from sglang.srt.ray.engine import RayEngine


def test_engine_starts_ranks_on_two_nodes_and_ends_them(driver, model):
    engine = RayEngine(model_path=model, tp_size=2, nnodes=2, device="cpu", attention_backend="torch_native")
    started = engine._scheduler_init_result
    try:
        assert [info["places"] for info in started.scheduler_infos] == [[("127.0.0.1", "0"), ("127.0.0.2", "0")]] * 2
    finally:
        engine.shutdown()
    started.block_until_scheduler_exits()
