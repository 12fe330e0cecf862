"""Checks an installed wheel: the package, its binary, and the alias."""

import subprocess

import troupe

troupe.init(num_gpus=8)
assert len(troupe.get(troupe.remote(num_gpus=8)(troupe.get_gpu_ids).remote())) == 8
subprocess.run(["troupe", "status"], check=True)
subprocess.run(["troupe-as-ray", "python", "-c", "import ray; assert ray.get(ray.put(1)) == 1"], check=True)
