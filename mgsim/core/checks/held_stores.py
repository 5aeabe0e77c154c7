"""Holds a store to shared memory back until its handler returns, to see which lanes change anything."""

from __future__ import annotations

from mgsim.core.checks.state import HeldStore
from mgsim.core.resolver import specific
from mgsim.isa.state import WIDEST_ACCESS_BYTES, Port, Space
from mgsim.native import Struct, address_of, array_at, compiled, copy_bytes, lowest_bit, u8


class Byte(Struct):
    value: u8


@compiled
def hold(held: HeldStore, port: Port, lanes: int, named_space: int, nbytes: int) -> None:
    held.space, held.nbytes = named_space, nbytes
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        space, _ = specific(named_space, port.addresses[lane])
        if space == Space.SHARED or space == Space.CLUSTER:
            held.lanes |= 1 << lane
            held.host_pointers[lane], port.host_pointers[lane] = port.host_pointers[lane], _place(held, lane)


@compiled
def let_go(held: HeldStore) -> int:
    """Makes the store, lowest lane first. Returns the lanes that found their value there already."""
    unchanged = held.lanes
    while held.lanes:
        lane = lowest_bit(held.lanes)
        held.lanes &= held.lanes - 1
        old, new = array_at(Byte, held.host_pointers[lane]), array_at(Byte, _place(held, lane))
        for index in range(held.nbytes):
            unchanged &= ~((old[index].value != new[index].value) << lane)
        copy_bytes(address_of(old), address_of(new), held.nbytes)
    return unchanged


@compiled
def _place(held: HeldStore, lane: int) -> int:
    return address_of(held.data) + lane * WIDEST_ACCESS_BYTES
