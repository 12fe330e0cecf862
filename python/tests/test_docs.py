import re
from pathlib import Path

import pytest

SAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parent / "../../docs/python.md").read_text(), re.DOTALL)
LAST_LINES = ["['one', 'at', 'a', 'time']", "[2]", "[2, 4, 6, 8]"]


@pytest.mark.parametrize(("sample", "last_line"), list(zip(SAMPLES, LAST_LINES, strict=True)), ids=LAST_LINES)
def test_the_manuals_samples_run(run_program, sample, last_line):
    assert run_program(sample)[-1] == last_line
