import subprocess
import sys
from pathlib import Path


def test_a_narrow_float_is_known_by_name_without_any_import():
    program = "import mgsim; print(mgsim.Simulator().devices[0].empty(4, 'bfloat16').dtype)"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True) == "bfloat16\n"
