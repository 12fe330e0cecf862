"""vLLM loads this as a platform plug-in, before most of itself can be imported."""


def plugin() -> str:
    return "vllm_platform.SimulatedPlatform"
