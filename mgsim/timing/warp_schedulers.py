"""Which of its ready warps a scheduler issues from."""

from __future__ import annotations

from mgsim.native import GROUP, Array, Struct, compiled, count_bits, i64, inlined, least, lowest_bit, tail
from mgsim.timing.policies import MOST_WARPS_PER_SCHEDULER, Warps, policy


class LastPick(Struct):
    last: i64


class ActiveSet(Struct):
    active_warps: i64
    active: i64
    last: i64


@inlined
def least_of_warps(values: Array[int], among: int) -> int:
    """Of a number for each of a scheduler's warps."""
    lowest = least(values, among)
    return min(lowest, least(tail(values, GROUP), among >> GROUP)) if among >> GROUP else lowest


@compiled
def oldest(warps: Warps, among: int) -> int:
    return least_of_warps(warps.ages, among) % MOST_WARPS_PER_SCHEDULER


@compiled
def next_after(position: int, among: int) -> int:
    later = among >> position + 1 << position + 1
    return lowest_bit(later if later else among)


@policy()
def loose_round_robin(state: LastPick, warps: Warps) -> int:
    state.last = next_after(state.last, warps.ready)
    return state.last


@policy()
def greedy_then_oldest(state: LastPick, warps: Warps) -> int:
    if not warps.ready >> state.last & 1:
        state.last = oldest(warps, warps.ready)
    return state.last


@policy(active_warps=4)
def two_level(state: ActiveSet, warps: Warps) -> int:
    """Round robin within a small set, which a warp leaves when it waits for memory or when none of the set is ready."""
    state.active &= warps.resident & ~warps.awaiting_memory
    if not state.active & warps.ready and count_bits(state.active) >= max(state.active_warps, 1):
        state.active ^= 1 << next_after(state.last, state.active)
    while warps.ready & ~state.active and count_bits(state.active) < max(state.active_warps, 1):
        state.active |= 1 << oldest(warps, warps.ready & ~state.active)
    state.last = next_after(state.last, warps.ready & state.active)
    return state.last


WARP_SCHEDULERS = {"lrr": loose_round_robin, "gto": greedy_then_oldest, "two_level": two_level}
