"""Serves GPT-2 split by layers over a gang of two, and streams what it says.

    pip install torch transformers
    troupe up --nodes 2 --simulate-gpus 1 -- python serve.py "Once upon a time"

Each rank reserves a GPU but computes on the CPU, so that this runs anywhere.
"""

import argparse
import sys
from collections.abc import Iterator

import torch
import torch.distributed as dist
from transformers import AutoConfig, AutoTokenizer, DynamicCache, GPT2LMHeadModel

import troupe


@troupe.remote(num_gpus=1)
class Stage:
    """Some consecutive layers. The first stage also embeds the tokens, and the last picks the next one."""

    def __init__(self, model_name: str) -> None:
        dist.init_process_group("gloo")  # Every rank of a gang has torchrun's environment.
        self.rank, self.last = dist.get_rank(), dist.get_world_size() - 1
        self.model = GPT2LMHeadModel.from_pretrained(model_name)
        body = self.model.transformer
        self.layers = range(*(len(body.h) * edge // (self.last + 1) for edge in (self.rank, self.rank + 1)))
        body.h = body.h[self.layers.start : self.layers.stop]
        for index, block in enumerate(body.h):
            block.attn.layer_idx = index  # This stage's cache holds only its own layers.
        if self.rank > 0:  # Positions are added once, before the first layer.
            body.wpe.weight.data = torch.zeros_like(body.wpe.weight)
        if self.rank < self.last:
            body.ln_f = torch.nn.Identity()

    def describe(self) -> str:
        return f"rank {self.rank} on {troupe.util.get_node_ip_address()}: layers {self.layers[0]} to {self.layers[-1]}"

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        """Yield the most likely continuation. Every rank must be called with the same arguments."""
        tokens, cache = torch.tensor([prompt]), DynamicCache()
        for _ in range(count):
            tokens = self._step(tokens, cache)
            yield int(tokens)
            if int(tokens) == self.model.config.eos_token_id:
                return

    @torch.no_grad()
    def _step(self, tokens: torch.Tensor, cache: DynamicCache) -> torch.Tensor:
        hidden = self.model.transformer.wte(tokens)
        if self.rank > 0:
            dist.recv(hidden, self.rank - 1)
        hidden = self.model.transformer(None, cache, inputs_embeds=hidden, use_cache=True).last_hidden_state
        if self.rank < self.last:
            dist.send(hidden, self.rank + 1)
            chosen = torch.empty((1, 1), dtype=torch.long)
        else:
            chosen = self.model.lm_head(hidden[:, -1:]).argmax(-1)
        dist.broadcast(chosen, self.last)
        return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 model's name or directory")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer.encode(options.prompt) or [tokenizer.bos_token_id]
    room = AutoConfig.from_pretrained(options.model).n_positions - len(tokens)
    if options.tokens > room:
        parser.error(f"after this prompt the model has room for {max(room, 0)} tokens, not {options.tokens}")

    stages = Stage.gang(2).remote(options.model)  # type: ignore[attr-defined]  # mypy skips class decorators.
    print(*troupe.get(stages.describe.remote()), sep="\n", file=sys.stderr)

    streams = stages.generate.remote(list(tokens), options.tokens)
    shown = ""
    for token in streams[-1]:
        tokens.append(troupe.get(token))
        text = tokenizer.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")  # A character may span tokens.
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print()


if __name__ == "__main__":
    main()
