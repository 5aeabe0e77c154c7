"""Debug (-G) builds, and device functions that are really called."""

import sys
from pathlib import Path

import numpy as np
from harness import Outcome

sys.path.insert(0, str(Path(__file__).parent))
from _workload_kit import Program, bits, blocks, integers


def debug_blur(sim):
    p, height, width = Program(sim, "debug_blur"), 200, 320
    pixels, out = p.upload(integers((height, width), 1, 256)), p.zeros((height, width), np.int32)
    launch = p.warm("box_blur", (width // 32, height // 8), (32, 8), pixels, out, width, height)
    return Outcome({"out": out.to_host()}, {"blur": launch})


def debug_rank(sim):
    p, groups = Program(sim, "debug_rank"), 600
    scores, ranks = p.upload(integers((groups, 64), 2, 500)), p.zeros((groups, 64), np.int32)
    launch = p.run("rank_scores", groups, 64, scores, ranks)
    return Outcome({"ranks": ranks.to_host()}, {"rank": launch})


def queen_boards(size, rows):
    """Every way to fill the first rows."""
    boards = [(0, 0, 0)]
    for _ in range(rows):
        boards = [
            (columns | queen, (left | queen) << 1, (right | queen) >> 1)
            for columns, left, right in boards
            for queen in (1 << column for column in range(size))
            if not queen & (columns | left | right)
        ]
    return np.array(boards, np.uint32)


def recursion(sim):
    p, size = Program(sim, "recursion"), 11
    boards = p.upload(queen_boards(size, 5))
    n = boards.shape[0]
    counts = p.zeros(n, np.int32)
    launch = p.warm("queens", blocks(n, 64), 64, boards, counts, size, n)
    return Outcome({"counts": counts.to_host()}, {"queens": launch})


def function_table(sim):
    p, length, n = Program(sim, "function_table"), 20, 50_000
    codes, operands = p.upload(integers((length, n), 6, 4, np.uint8)), p.upload(bits(length, 7))
    results = p.zeros(n, np.uint32)
    launch = p.warm("apply_chains", blocks(n, 128), 128, codes, operands, results, length, n)
    return Outcome({"results": results.to_host()}, {"apply": launch})


CASES = {case.__name__: case for case in (debug_blur, debug_rank, recursion, function_table)}
