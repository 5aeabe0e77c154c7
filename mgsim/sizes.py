"""The size of a warp, and the rounding of sizes, which every layer needs."""

WARP_SIZE = 32


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
