"""Debug (-G) and --use_fast_math builds, and device functions that are really called."""

import sys
from pathlib import Path

import numpy as np
from harness import Close, Outcome

sys.path.insert(0, str(Path(__file__).parent))
from _untuned_kit import bits, blocks, integers, program, uniform


def debug_blur(sim):
    p, height, width = program(sim, "debug_blur"), 200, 320
    pixels, out = p.upload(integers((height, width), 1, 256)), p.zeros((height, width), np.int32)
    launch = p.warm("box_blur", (width // 32, height // 8), (32, 8), pixels, out, width, height)
    return Outcome({"out": out.to_host()}, {"blur": launch})


def debug_rank(sim):
    p, groups = program(sim, "debug_rank"), 600
    scores, ranks = p.upload(integers((groups, 64), 2, 500)), p.zeros((groups, 64), np.int32)
    launch = p.run("rank_scores", groups, 64, scores, ranks)
    return Outcome({"ranks": ranks.to_host()}, {"rank": launch})


def fast_beamform(sim):
    p, n = program(sim, "fast_beamform"), 64_000
    p.set_symbol("elements", uniform(128 * 4, 3, -2.0, 2.0))
    directions, power = p.upload(uniform((n, 2), 4)), p.zeros(n, np.float32)
    launch = p.warm("beam_power", blocks(n, 128), 128, directions, power, n)
    return Outcome({"power": Close(power.to_host(), atol=1e-5)}, {"beam": launch})


def fast_tone_map(sim):
    p, n = program(sim, "fast_tone_map"), 2048 * 1280
    image, out = p.upload(uniform((n, 4), 5, 0.05, 4.0)), p.zeros((n, 4), np.float32)
    launch = p.run("tone_map", 1056, 256, image, out, 0.7, 2.2, n)
    return Outcome({"out": Close(out.to_host(), rtol=2e-5)}, {"tone_map": launch})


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
    p, size = program(sim, "recursion"), 11
    boards = p.upload(queen_boards(size, 5))
    n = boards.shape[0]
    counts = p.zeros(n, np.int32)
    launch = p.warm("queens", blocks(n, 64), 64, boards, counts, size, n)
    return Outcome({"counts": counts.to_host()}, {"queens": launch})


def function_table(sim):
    p, length, n = program(sim, "function_table"), 20, 50_000
    codes, operands = p.upload(integers((length, n), 6, 4, np.uint8)), p.upload(bits(length, 7))
    results = p.zeros(n, np.uint32)
    launch = p.warm("apply_chains", blocks(n, 128), 128, codes, operands, results, length, n)
    return Outcome({"results": results.to_host()}, {"apply": launch})


CASES = {
    case.__name__: case for case in (debug_blur, debug_rank, fast_beamform, fast_tone_map, recursion, function_table)
}
