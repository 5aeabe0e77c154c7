import json

import pytest
from ptx_samples import text

from mgsim.cli import main

pytestmark = pytest.mark.usefixtures("nvidia_bin", "config")
TOP = ".const .u32 c[3]; .global .u8 g[5]; .entry _Z4fillcPf(.param .u8 a, .param .u64 b) .reqntid 48, 2 {ret;}"


def inspect(tmp_path, source, *arguments):
    (tmp_path / "m.ptx").write_text(source)
    return main(["inspect", str(tmp_path / "m.ptx"), *arguments])


def test_json_has_the_layout_resources_and_occupancy(tmp_path, capsys):
    assert inspect(tmp_path, text(top=TOP), "--json", "gpu=a100", "--kernel", "fill", "--shared-bytes", "40000") == 0
    summary = json.loads(capsys.readouterr().out)
    (kernel,) = summary["kernels"]
    assert (summary["global_bytes"], summary["constant_bytes"], summary["occupancy_sm_number"]) == (5, 12, 80)
    assert [parameter["offset"] for parameter in kernel["parameters"]] == [0, 8]
    (fit,) = kernel["occupancy"]
    assert (fit["threads"], fit["blocks_per_sm"], fit["limited_by"]) == (96, 4, "shared_memory")


def test_a_broken_kernel_fails_the_command_and_the_others_are_still_shown(tmp_path, capsys):
    assert inspect(tmp_path, text("mov.u32 %r1, %oops;", TOP)) != 0
    out, err = capsys.readouterr()
    assert "kernel fill(char, float*)" in out and "4 registers" in out and ".reqntid 48, 2" in out
    assert "m.ptx:8:14: '%oops' is not declared" in err


def test_what_a_librarys_headers_bring_is_only_counted(tmp_path, capsys):
    headers = "".join(f'.file {k + 1} "part{k}.h"\n.global .u8 _Z1c{k};\n' for k in range(50))
    assert inspect(tmp_path, text(top=headers + ".global .u8 mine;")) == 0
    out = capsys.readouterr().out
    assert "part0.h and 49 more" in out and "mine" in out and "50 variables are not shown" in out
