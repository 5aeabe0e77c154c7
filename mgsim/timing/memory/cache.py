"""The tags of a sectored, set-associative cache. A policy, called by address, decides what it keeps."""

from __future__ import annotations

from typing import Annotated

from mgsim.native import Array, Struct, address_of, call, compiled, f32, f64, i64, prefetch, u8, u16, u32, view
from mgsim.native.structs import CACHE_LINE_BYTES
from mgsim.timing.policies import BYPASS, MISS, Lookup

HASH_BITS = 16
WAY_BITS = 8
WORD = 8


class Line(Struct):
    """Sector masks have a bit for each sector, and word masks one for each 32nd of the line."""

    filled_at: f64
    used_at: f64
    fill_cycles: f32
    written_words: u32
    store_number: u16
    valid: u8
    filling: u8
    dirty: u8
    stored: u8
    """In an L1, the sectors of the latest store, which later ones can join until `used_at`."""
    is_copied: u8
    """Whether another L2 partition may hold it too."""


LINE_BYTES = Line.sizeof()


class Ranks(Struct):
    first: Annotated[Array[i64], 1]


class Cache(Struct):
    tags: Array[i64]
    """Each line's number, and 0 for none."""
    ranks: Array[i64]
    lines: Array[Line]
    sets: i64
    ways: i64
    is_hashed: i64
    policy: i64
    policy_state: i64


@compiled
def scatter(number: int, count: int) -> int:
    """A number below `count` that looks random."""
    return ((number * 0x9E3779B1 >> HASH_BITS ^ number * 0x85EBCA6B >> 29) & (1 << HASH_BITS) - 1) * count >> HASH_BITS


@compiled
def deal(number: int, count: int, is_hashed: int) -> tuple[int, int]:
    """Deals numbers out to `count` places, a round at a time. Gives the round and the place.

    Hashing starts each round at another place, so that strides spread as evenly as ranges do.
    """
    round = number // count
    place = number - round * count + (scatter(round, count) if is_hashed else 0)
    return round, place - count if place >= count else place


@compiled
def first_way(cache: Cache, index: int) -> int:
    """Where the set begins for the line that is this cache's `index`th."""
    return deal(index, max(cache.sets, 1), cache.is_hashed)[1] * cache.ways


@compiled
def prefetch_set(cache: Cache, first: int) -> None:
    """This and the next two are for speed only: they have the host overlap the misses in its own caches."""
    prefetch_bytes(address_of(cache.tags) + WORD * first, WORD * cache.ways)
    prefetch_bytes(address_of(cache.ranks) + WORD * first, WORD * cache.ways)


@compiled
def prefetch_bytes(start: int, nbytes: int) -> None:
    for address in range(start, start + nbytes, CACHE_LINE_BYTES):
        prefetch(address)


@compiled
def prefetch_line(cache: Cache, first: int, tag: int) -> bool:
    """Gives whether the cache holds it."""
    way = find(cache, first, tag)
    prefetch(address_of(cache.lines[first + (_likely_victim(cache, first) if way == MISS else way)]))
    return way != MISS


@compiled
def _likely_victim(cache: Cache, first: int) -> int:
    return lowest_ranked(view(Ranks, address_of(cache.ranks) + WORD * first).first, cache.ways)


@compiled
def lowest_ranked(ranks: Array[i64], ways: int) -> int:
    lowest = 1 << 62
    for way in range(ways):
        lowest = min(lowest, ranks[way] << WAY_BITS | way)
    return lowest & (1 << WAY_BITS) - 1


@compiled
def find(cache: Cache, first: int, tag: int) -> int:
    """The way that holds the line, or MISS."""
    tags, found = cache.tags, MISS
    for way in range(cache.ways):  # with no early exit, this becomes a few vector instructions
        found = max(found, way if tags[first + way] == tag else MISS)
    return found


@compiled
def choose(cache: Cache, lookup: Lookup, first: int, hit_way: int) -> int:
    """Tells the policy of an access. Gives the way that the line is in or is to replace, or BYPASS."""
    if cache.sets == 0:
        return BYPASS
    lookup.hit_way, lookup.ways = hit_way, cache.ways
    lookup.ranks = view(Ranks, address_of(cache.ranks) + WORD * first).first
    lookup.serial += 1
    way = call(cache.policy, cache.policy_state, lookup)
    if hit_way != MISS:
        return hit_way
    return way if 0 <= way < cache.ways else BYPASS


@compiled
def replace(cache: Cache, position: int, tag: int) -> None:
    line = cache.lines[position]
    cache.tags[position] = tag
    line.valid = line.filling = line.dirty = line.stored = line.is_copied = line.written_words = 0
    line.filled_at = line.used_at = 0.0


@compiled
def fill(line: Line, sectors: int, now: float, done: float) -> None:
    line.filling = sectors | (line.filling if line.filled_at > now else 0)
    line.valid |= sectors
    if done > line.filled_at:
        line.filled_at, line.fill_cycles = done, done - now


@compiled
def wait_for_fill(line: Line, sectors: int, now: float) -> float:
    """When sectors that have been asked for are there. An SM that ran earlier may have asked later than now."""
    return max(now, min(line.filled_at, now + line.fill_cycles)) if sectors & line.filling else now
