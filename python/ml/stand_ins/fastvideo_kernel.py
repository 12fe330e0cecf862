"""Hides FastVideo's CUDA kernels, whose import needs a GPU driver. It imports these names whatever the platform."""

moba_attn_varlen = process_moba_input = process_moba_output = None
