"""What Troupe itself promises to programs that use torch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import troupe

HERE = Path(__file__).parent
TWO_AGENTS = ["troupe", "up", "--nodes=2"]


def test_unmodified_script_all_reduces_under_troupe_run():
    command = [
        *TWO_AGENTS,
        "--simulate-gpus=2",
        "--",
        "troupe",
        "run",
        "--gpus=4",
        "--",
        sys.executable,
        "all_reduce.py",
    ]
    output = subprocess.check_output(command, cwd=HERE, text=True)
    assert sorted(re.findall(r"rank \d of .*", output)) == [
        "rank 0 of 4, node 0: 10",
        "rank 1 of 4, node 0: 10",
        "rank 2 of 4, node 1: 10",
        "rank 3 of 4, node 1: 10",
    ]


def test_model_split_over_two_agents_says_what_one_process_says(model):
    prompt = "The actors walked onto the stage and"
    example = HERE.parents[1] / "examples" / "serve_llm" / "serve.py"
    command = [*TWO_AGENTS, "--simulate-gpus=1", "--", sys.executable, example, "--model", model, "--tokens=24", prompt]
    served = subprocess.run(command, capture_output=True, text=True)
    assert served.returncode == 0, served.stderr
    assert "rank 0 on 127.0.0.1: layers 0 to 2" in served.stderr
    assert "rank 1 on 127.0.0.2: layers 3 to 5" in served.stderr

    tokenizer = AutoTokenizer.from_pretrained(model)
    alone = AutoModelForCausalLM.from_pretrained(model).generate(
        **tokenizer(prompt, return_tensors="pt"), max_new_tokens=24, do_sample=False
    )
    assert served.stdout == tokenizer.decode(alone[0]) + "\n"


@pytest.fixture(scope="module")
def local():
    troupe.init(num_cpus=1)
    yield
    troupe.shutdown()


def shared_bytes_mapped():
    spans = re.findall(r"^(\w+)-(\w+) ...s .*memfd:", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool])
def test_tensors_travel_through_shared_memory_and_stay_private(local, dtype):
    @troupe.remote
    def scribble(tensor):
        copy = tensor.clone()
        tensor.zero_()
        return copy, shared_bytes_mapped(), os.getpid()

    tensor = torch.randint(0, 2, (4096, 2048)).to(dtype).t()
    stored = troupe.put(tensor)
    copy, mapped, pid = troupe.get(scribble.remote(stored))
    assert pid != os.getpid()
    assert mapped >= tensor.nbytes
    assert copy.dtype == dtype
    assert torch.equal(copy, tensor)
    assert torch.equal(troupe.get(stored), tensor)
