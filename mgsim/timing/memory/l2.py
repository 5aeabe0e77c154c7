"""The L2 cache: slices in partitions.

Each line has a home slice, in front of its DRAM. An SM talks to the slices of its own partition, which keep copies of
the lines that it uses from the others. Times given and returned leave out the trip through the crossbar.
"""

from __future__ import annotations

from typing import Annotated

from mgsim.native import INLINE, Array, Struct, address_of, compiled, count_bits, f64, i64
from mgsim.timing.memory import dram
from mgsim.timing.memory.cache import (
    LINE_BYTES,
    Cache,
    choose,
    deal,
    fill,
    find,
    first_way,
    prefetch_bytes,
    prefetch_line,
    prefetch_set,
    replace,
    scatter,
    wait_for_fill,
)
from mgsim.timing.memory.coalescer import Piece, whole_sectors
from mgsim.timing.memory.queues import Server, serve
from mgsim.timing.memory.request import COMPARE_AND_SWAP, FLOAT_ATOMIC, RETURNS_VALUE, Request
from mgsim.timing.policies import BYPASS, MISS


class Slice(Struct):
    cache: Annotated[Cache, INLINE]
    port: Annotated[Server, INLINE]
    last_atomic_line: i64


class L2(Struct):
    """Times are in SM cycles."""

    slices: Array[Slice]
    slice_count: i64
    slices_per_partition: i64
    interleave_shift: i64
    line_shift: i64
    sectors_per_line: i64
    is_hashed: i64
    writes_back: i64
    allocates_on_write: i64
    latency_spread: i64
    far_latency: f64
    request_cycles: f64
    read_sector_cycles: f64
    write_request_cycles: f64
    write_sector_cycles: f64
    partial_sector_cycles: f64
    atomic_sector_cycles: f64
    atomic_cycles: f64
    float_atomic_cycles: f64
    coalescing_cycles: f64
    coalesced_share: f64
    dram: Annotated[dram.Dram, INLINE]


@compiled
def locate(l2: L2, partition: int, piece: Piece) -> None:
    run, home = deal(piece.line >> l2.interleave_shift, l2.slice_count, l2.is_hashed)
    index = run << l2.interleave_shift | piece.line & (1 << l2.interleave_shift) - 1
    piece.home, piece.near = home, partition * l2.slices_per_partition + home % l2.slices_per_partition
    piece.l2_set = first_way(l2.slices[home].cache, index)
    prefetch_set(l2.slices[piece.near].cache, piece.l2_set)
    prefetch_set(l2.slices[home].cache, piece.l2_set)


@compiled
def look_ahead(l2: L2, piece: Piece, is_alone: bool) -> None:
    """Speed only. With other lines to overlap with, it pays to wait for the tags and fetch one line of the set."""
    for index in (piece.near, piece.home):
        cache = l2.slices[index].cache
        if is_alone:
            prefetch_bytes(address_of(cache.lines[piece.l2_set]), cache.ways * LINE_BYTES)
        else:
            prefetch_line(cache, piece.l2_set, piece.line)
        if piece.near == piece.home:
            break


@compiled
def _take_turn(slice: Slice, request: Request, at: float, cycles: float) -> float:
    request.traffic.l2_cycles += cycles
    return serve(slice.port, at, cycles, request.quantum_start)


@compiled
def _place(l2: L2, cache: Cache, request: Request, first: int, line: int, at: float) -> tuple[int, float]:
    """Finds or makes room for a line. Gives its position or BYPASS, and when the victim is out of the way."""
    hit_way = find(cache, first, line)
    request.lookup.address = line << l2.line_shift
    way = choose(cache, request.lookup, first, hit_way)
    if way == BYPASS:
        return BYPASS, at
    if hit_way == MISS:
        victim, tag = cache.lines[first + way], cache.tags[first + way]
        if victim.dirty & ~victim.valid:  # its check bits need the rest of a sector that was written in part
            dram.access(l2.dram, request, tag, victim.dirty & ~victim.valid, at, False)
        if victim.dirty:
            at = dram.access(l2.dram, request, tag, victim.dirty, at, True)
        replace(cache, first + way, line)
    return first + way, at


@compiled
def _read_cycles(l2: L2, sectors: int) -> float:
    return max(l2.request_cycles, count_bits(sectors) * l2.read_sector_cycles)


@compiled
def _fetch(l2: L2, cache: Cache, request: Request, position: int, line: int, sectors: int, at: float) -> float:
    """Has a line's home get what it lacks of these sectors from DRAM."""
    request.traffic.l2_sectors += count_bits(sectors)
    if position == BYPASS:
        return dram.access(l2.dram, request, line, sectors, at, False)
    held = cache.lines[position]
    request.traffic.l2_hit_sectors += count_bits(sectors & held.valid)
    done, missing = wait_for_fill(held, sectors, at), sectors & ~held.valid
    if missing:
        arrival = dram.access(l2.dram, request, line, missing, at, False)
        fill(held, dram.fetched_with(l2.dram, missing) & ~held.valid, at, arrival)
        done = max(done, arrival)
    return done


@compiled
def _read_far(l2: L2, request: Request, home: Slice, first: int, line: int, sectors: int, at: float) -> float:
    at = _take_turn(home, request, at, _read_cycles(l2, sectors))
    position, at = _place(l2, home.cache, request, first, line, at)
    if position != BYPASS:
        home.cache.lines[position].is_copied = 1
    request.traffic.l2_far_sectors += count_bits(sectors)
    return _fetch(l2, home.cache, request, position, line, sectors, at) + l2.far_latency


@compiled
def read(l2: L2, request: Request, sm: int, piece: Piece, sectors: int, at: float) -> float:
    line, home, near, first = piece.line, piece.home, piece.near, piece.l2_set
    slice, cycles = l2.slices[near], _read_cycles(l2, sectors)
    distance = scatter(near * 131 + sm, 2 * l2.latency_spread + 1) - l2.latency_spread
    request.lookup.is_write = 0
    position, ready = _place(l2, slice.cache, request, first, line, at)
    if position != BYPASS:
        held = slice.cache.lines[position]
        # Requests that SMs make for the same line at about the same time are merged on their way.
        if abs(at - held.used_at) < l2.coalescing_cycles and not sectors & ~held.valid:
            cycles *= l2.coalesced_share
        held.used_at = at
    at = _take_turn(slice, request, ready, cycles)
    if near == home:
        return _fetch(l2, slice.cache, request, position, line, sectors, at) + distance
    request.traffic.l2_sectors += count_bits(sectors)
    if position == BYPASS:
        return _read_far(l2, request, l2.slices[home], first, line, sectors, at) + distance
    copy = slice.cache.lines[position]
    request.traffic.l2_hit_sectors += count_bits(sectors & copy.valid)
    done, missing = wait_for_fill(copy, sectors, at), sectors & ~copy.valid
    if missing:
        arrival = _read_far(l2, request, l2.slices[home], first, line, missing, at)
        fill(copy, missing, at, arrival)
        done = max(done, arrival)
    return done + distance


@compiled
def _drop_copies(l2: L2, home: int, spared: int, first: int, line: int) -> None:
    for other in range(home % l2.slices_per_partition, l2.slice_count, l2.slices_per_partition):
        cache = l2.slices[other].cache
        way = find(cache, first, line) if other != home and other != spared else MISS
        if way != MISS:
            cache.lines[first + way].valid = cache.ranks[first + way] = 0


@compiled
def _write_into(l2: L2, cache: Cache, request: Request, first: int, piece: Piece, at: float) -> tuple[int, float]:
    if not l2.allocates_on_write and find(cache, first, piece.line) == MISS:
        return BYPASS, at
    position, at = _place(l2, cache, request, first, piece.line, at)
    if position != BYPASS:
        held = cache.lines[position]
        held.written_words |= piece.words
        held.valid |= whole_sectors(held.written_words, l2.sectors_per_line)
    return position, at


@compiled
def _modify(
    l2: L2, request: Request, home: int, spared: int, first: int, position: int, piece: Piece, at: float
) -> float:
    """The home's part of a store or an atomic."""
    if position == BYPASS or l2.slices[home].cache.lines[position].is_copied:
        _drop_copies(l2, home, spared, first, piece.line)
    if position != BYPASS:
        held = l2.slices[home].cache.lines[position]
        held.is_copied = spared != home
        if l2.writes_back:
            held.dirty |= piece.sectors
            return at
    return dram.access(l2.dram, request, piece.line, piece.sectors, at, True)


@compiled
def write(l2: L2, request: Request, piece: Piece, at: float, joined: int) -> float:
    """Gives when the store has been taken. It may travel with an earlier one, whose sectors are `joined`."""
    home, near, first = piece.home, piece.near, piece.l2_set
    request.lookup.is_write = 1
    sectors = piece.sectors & ~joined
    if sectors:
        count, partial = count_bits(sectors), count_bits(sectors & ~whole_sectors(piece.words, l2.sectors_per_line))
        cycles = count * l2.write_sector_cycles + partial * l2.partial_sector_cycles
        cycles += 0.0 if joined else l2.write_request_cycles
        at = _take_turn(l2.slices[home], request, at, cycles)
        visits = count if near == home else 2 * count
        request.traffic.l2_sectors += visits
        request.traffic.l2_hit_sectors += visits
        request.traffic.l2_far_sectors += visits - count
    if near != home:
        at = _write_into(l2, l2.slices[near].cache, request, first, piece, at)[1]
    position, at = _write_into(l2, l2.slices[home].cache, request, first, piece, at)
    return _modify(l2, request, home, near, first, position, piece, at)


@compiled
def atomic(l2: L2, request: Request, piece: Piece, repeats: int, at: float) -> tuple[float, float]:
    """Gives when the home has taken it, and when its result is there. `repeats` lanes at most share a word."""
    home, near, first = piece.home, piece.near, piece.l2_set
    slice, count = l2.slices[home], count_bits(piece.sectors)
    cycles = repeats * l2.atomic_cycles + (count - 1) * l2.atomic_sector_cycles
    cycles *= 2 if request.flags & COMPARE_AND_SWAP and count > 1 else 1
    if request.flags & FLOAT_ATOMIC and (repeats > 1 or slice.last_atomic_line == piece.line):
        cycles = max(cycles, repeats * l2.float_atomic_cycles)
    slice.last_atomic_line = piece.line
    request.lookup.is_write = 1
    request.traffic.l2_atomic_sectors += count
    if near != home:
        request.traffic.l2_far_sectors += count
        at = _take_turn(l2.slices[near], request, at, l2.request_cycles * (2 if request.flags & RETURNS_VALUE else 1))
    position, taken = _place(l2, slice.cache, request, first, piece.line, _take_turn(slice, request, at, cycles))
    done = _fetch(l2, slice.cache, request, position, piece.line, piece.sectors, taken) + cycles
    taken = _modify(l2, request, home, home, first, position, piece, taken)
    return taken, done + (0.0 if near == home else l2.far_latency)


@compiled
def deposit(l2: L2, request: Request, piece: Piece, by_sms: bool) -> None:
    """Puts a whole line in, as a copy does, in no time. What SMs write also stays in the writer's partition."""
    locate(l2, scatter(piece.line >> l2.interleave_shift, l2.slice_count // l2.slices_per_partition), piece)
    line, home, near, first = piece.line, piece.home, piece.near if by_sms else piece.home, piece.l2_set
    request.lookup.address, request.lookup.is_write, request.lookup.is_streaming = (
        line << l2.line_shift,
        1,
        not by_sms,
    )
    _drop_copies(l2, home, near, first, line)
    for index in (near, home):
        cache = l2.slices[index].cache
        way = choose(cache, request.lookup, first, find(cache, first, line))
        if way != BYPASS:
            replace(cache, first + way, line)
            held = cache.lines[first + way]
            held.valid, held.is_copied = (1 << l2.sectors_per_line) - 1, near != home
            held.dirty = held.valid if index == home and l2.writes_back else 0
        if near == home:
            break
