"""Which lines a cache keeps."""

from __future__ import annotations

from dataclasses import replace

from mgsim.native import Struct, i64
from mgsim.timing.memory.cache import lowest_ranked, scatter
from mgsim.timing.policies import BYPASS, MISS, Lookup, policy

WRITTEN = 1


class Stateless(Struct):
    unused: i64


class Recency(Struct):
    second_chances: i64


@policy(second_chances=0)
def least_recently_used(state: Recency, lookup: Lookup) -> int:
    """A rank is the time of the last use, and below that whether the line was written.

    Each miss spares up to `second_chances` written lines, once each. Streaming data keeps its victim's time, and so is
    the next to go.
    """
    ranks, way, now = lookup.ranks, lookup.hit_way, lookup.serial << 1
    if way != MISS:
        ranks[way] = ranks[way] if lookup.is_streaming else now | ranks[way] & WRITTEN | lookup.is_write
        return way
    way = lowest_ranked(lookup.ranks, lookup.ways)
    for _ in range(state.second_chances):
        if ranks[way] & WRITTEN:
            ranks[way] = now
            way = lowest_ranked(lookup.ranks, lookup.ways)
    ranks[way] = ranks[way] & ~WRITTEN if lookup.is_streaming else now | lookup.is_write
    return way


@policy()
def first_in_first_out(_: Stateless, lookup: Lookup) -> int:
    if lookup.hit_way != MISS:
        return lookup.hit_way
    way = lowest_ranked(lookup.ranks, lookup.ways)
    lookup.ranks[way] = lookup.serial
    return way


@policy()
def random(_: Stateless, lookup: Lookup) -> int:
    return scatter(lookup.serial, lookup.ways)


@policy()
def bypass(_: Stateless, __: Lookup) -> int:
    return BYPASS


CACHE_POLICIES = {
    "lru": least_recently_used,
    "lru_spare_written": replace(least_recently_used, parameters={"second_chances": 1}),
    "fifo": first_in_first_out,
    "random": random,
    "bypass": bypass,
}
