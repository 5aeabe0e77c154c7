"""Finds the host's address for each lane of an access that its handler's quick check did not cover."""

from __future__ import annotations

from mgsim.core.memory import FIRST_ADDRESS, HOST, MANAGED, MANAGED_PAGE_BYTES
from mgsim.core.outbox import detour, send
from mgsim.isa.state import (
    LOCAL_WINDOW,
    MOST_ACCESSES,
    PARAMETER_WINDOW,
    RANK_SHIFT,
    SHARED_WINDOW,
    WINDOW_BYTES,
    Direction,
    FaultKind,
    Op,
    Port,
    Region,
    Regions,
    Space,
    Warp,
)
from mgsim.native import Entry, compiled, lowest_bit, view

OFFSET_BITS = (1 << RANK_SHIFT) - 1
NOWHERE = 0
UNDERRUN_BYTES = 1 << 20
"""An address this little below a space's first is taken to have missed that space."""


@Entry
def resolve(op: Op, warp: Warp, mask: int, named_space: int, direction: int, nbytes: int, low_bits: int) -> int:
    """Fills in `port.host_pointers`, or describes the first lane's fault and returns 1."""
    port, region = warp.port, op.region
    first_access, packed = port.access_count, 0
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        space, address = specific(named_space, port.addresses[lane])
        owner = port.gpu
        if space == Space.GLOBAL:
            if not _holds(region, address, nbytes):
                region = _region_before(port.regions, address, region)
            pointer = address + region.host_offset if _holds(region, address, nbytes) else NOWHERE
            owner = region.owner
            if owner == MANAGED:
                owner = port.gpu
                if pointer != NOWHERE:
                    _touch(region, owner, address)
        else:
            pointer = _in_window(warp, lane, space, address, nbytes)
        problem = _problem(port, space, direction, pointer, owner, address & low_bits)
        if problem:
            fault = port.fault
            fault.kind, fault.lane, fault.space, fault.direction = problem, lane, space, direction
            fault.address, fault.nbytes = address, nbytes
            return 1
        port.host_pointers[lane] = pointer
        if owner != port.gpu:
            port.host_pointers[lane] = detour(port, region, pointer, direction, nbytes, packed)
            packed += port.host_pointers[lane] != pointer
        if port.tracing:
            _record(port, first_access, lane, space, direction, address, nbytes, owner)
    if packed:
        send(port, packed)
    if region.owner == port.gpu:
        op.region = region
    return 0


@compiled
def specific(space: int, address: int) -> tuple[int, int]:
    """The space that an address really lies in, and the address there."""
    if space == Space.CONSTANT and address >= FIRST_ADDRESS:
        return Space.GLOBAL, address  # an OpenCL `__constant` argument points at an ordinary buffer
    if space == Space.GENERIC:
        window = address + UNDERRUN_BYTES & -WINDOW_BYTES
        offset = address - window
        if window == LOCAL_WINDOW:
            return Space.LOCAL, offset
        if window == PARAMETER_WINDOW:
            return Space.PARAMETER, offset
        if window != SHARED_WINDOW:
            return Space.GLOBAL, address
        space, address = Space.CLUSTER, offset
    return Space.SHARED if space == Space.CLUSTER and address <= OFFSET_BITS else space, address


@compiled
def _touch(region: Region, gpu: int, address: int) -> None:
    pages = (region.nbytes + MANAGED_PAGE_BYTES - 1) // MANAGED_PAGE_BYTES
    region.touches[gpu * pages + (address - region.start) // MANAGED_PAGE_BYTES] = 1


@compiled
def _holds(region: Region, address: int, nbytes: int) -> bool:
    return region.start <= address <= region.start + region.nbytes - nbytes and region.nbytes > 0


@compiled
def _region_before(regions: Regions, address: int, otherwise: Region) -> Region:
    low, high = 0, regions.count
    while low < high:
        middle = (low + high) >> 1
        if regions.starts[middle] <= address:
            low = middle + 1
        else:
            high = middle
    return view(Region, regions.host_records[low - 1]) if low else otherwise


@compiled
def _in_window(warp: Warp, lane: int, space: int, address: int, nbytes: int) -> int:
    block, grid = warp.block, warp.block.grid
    if space == Space.LOCAL:
        return _within(warp.host_local + lane * grid.local_bytes, 0, grid.stack_bytes, address, nbytes)
    if space == Space.CONSTANT:
        return _within(grid.host_constant_bank, 0, grid.constant_bank_bytes, address, nbytes)
    if space == Space.PARAMETER:
        return _within(grid.host_parameters, 0, grid.parameter_bytes, address, nbytes)
    rank_field = address >> RANK_SHIFT
    if rank_field:
        if rank_field > grid.blocks_per_cluster or (space == Space.SHARED and rank_field != block.rank + 1):
            return NOWHERE
        block = block.cluster.blocks[rank_field - 1]
    return _within(block.host_shared, grid.shared_start, grid.shared_end, address & OFFSET_BITS, nbytes)


@compiled
def _within(host_base: int, start: int, end: int, address: int, nbytes: int) -> int:
    return host_base + address if start <= address <= end - nbytes else NOWHERE


@compiled
def _problem(port: Port, space: int, direction: int, pointer: int, owner: int, misalignment: int) -> int:
    if pointer == NOWHERE:
        return FaultKind.OUT_OF_BOUNDS
    if misalignment:
        return FaultKind.MISALIGNED
    if owner != port.gpu and owner != HOST and not port.peers[owner]:
        return FaultKind.NO_PEER_ACCESS
    return FaultKind.READ_ONLY if space == Space.PARAMETER and direction != Direction.LOAD else 0


@compiled
def _record(
    port: Port, first: int, lane: int, space: int, direction: int, address: int, nbytes: int, owner: int
) -> None:
    """Lanes that agree in space and owner share one record."""
    index = first
    while index < port.access_count and (port.accesses[index].space != space or port.accesses[index].owner != owner):
        index += 1
    if index == MOST_ACCESSES:
        return
    access = port.accesses[index]
    if index == port.access_count:
        access.space, access.direction, access.lanes, access.nbytes, access.owner = space, direction, 0, nbytes, owner
        port.access_count += 1
    access.lanes |= 1 << lane
    access.addresses[lane] = address
