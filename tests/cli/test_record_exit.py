from pathlib import Path


def test_a_program_that_ends_by_sys_exit_is_concluded_like_any_other(mgsim_command):
    Path("idle.py").write_text("import sys\nsys.exit(0)")
    assert mgsim_command("record idle.yaml idle.py").status == 2
    Path("busy.py").write_text("import mgsim, sys\nmgsim.Simulator().sleep(5)\nsys.exit()")
    ran = mgsim_command("record busy.yaml busy.py")
    assert ran.status == 0 and "saved" in ran.err and Path("busy.yaml").is_file()
