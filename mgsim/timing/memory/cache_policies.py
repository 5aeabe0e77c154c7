"""Which lines a cache keeps."""

from __future__ import annotations

from dataclasses import replace

from mgsim.native import Struct, i64
from mgsim.timing.memory.cache import scatter
from mgsim.timing.memory.recency import FLAG, TICK, fresh, stalest
from mgsim.timing.policies import BYPASS, MISS, Lookup, policy

WRITTEN = FLAG


class Stateless(Struct):
    unused: i64


class Leniency(Struct):
    second_chances: i64


@policy(second_chances=0)
def least_recently_used(state: Leniency, lookup: Lookup) -> int:
    """Each miss spares up to `second_chances` written lines, once each.

    Streaming data keeps its victim's recency, and so is the next to go once no way is empty.
    """
    recency, way = lookup.recency, lookup.hit_way
    now = fresh(recency, lookup.ways)
    if way != MISS:
        recency[way] = recency[way] if lookup.is_streaming else now | recency[way] & WRITTEN | lookup.is_write
        return way
    way = stalest(recency, lookup.ways)
    for _ in range(state.second_chances):
        if recency[way] & WRITTEN:
            recency[way] = now
            way = stalest(recency, lookup.ways)
    recency[way] = max(recency[way] & ~WRITTEN, TICK) if lookup.is_streaming else now | lookup.is_write
    return way


@policy()
def first_in_first_out(_: Stateless, lookup: Lookup) -> int:
    if lookup.hit_way != MISS:
        return lookup.hit_way
    way = stalest(lookup.recency, lookup.ways)
    lookup.recency[way] = fresh(lookup.recency, lookup.ways)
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
