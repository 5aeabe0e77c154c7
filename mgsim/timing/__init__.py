"""One GPU's microarchitecture. It decides when an instruction runs, never what it computes."""
