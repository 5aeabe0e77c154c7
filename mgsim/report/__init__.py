"""What a run leaves behind, and what is made of it: tables, a trace and a page. docs/reports.md describes them."""

from mgsim.report.outputs import write_run
from mgsim.report.terminal import print_run

__all__ = ["print_run", "write_run"]
