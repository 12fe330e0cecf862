"""A platform plug-in that gives SGLang its own CPU platform."""

import torch


def plugin() -> str:
    # The scheduler's actor selects a CUDA device whatever the platform.
    vars(torch.cuda)["set_device"] = lambda device: None
    return "sglang.srt.platforms.interface.SRTPlatform"
