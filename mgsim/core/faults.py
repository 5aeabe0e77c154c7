"""Says in words what a faulted warp did, and where the warps of a stuck block are."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mgsim.core.divergence import PathState
from mgsim.core.launch import LaunchSpec
from mgsim.errors import DeadlockError, Error, KernelFault, Place
from mgsim.isa.state import WARP_SIZE, Block, Direction, Fault, FaultKind, Space, Warp, WarpState

_PROBLEMS = {
    FaultKind.OUT_OF_BOUNDS: "is out of bounds",
    FaultKind.MISALIGNED: "is misaligned",
    FaultKind.NO_PEER_ACCESS: "is in the memory of a GPU to which peer access is not enabled",
    FaultKind.READ_ONLY: "is read-only",
}
_EVENTS = {
    FaultKind.TRAP: "trap",
    FaultKind.STACK_OVERFLOW: "stack overflow (execution.stack_bytes sets the stack's size)",
    FaultKind.BAD_JUMP: "an indirect branch or call has no such target",
    FaultKind.BAD_TEXTURE: "a texture's handle is that of no live texture object of this GPU, and of no reference",
    FaultKind.FREED_TEXTURE: "a texture's source has been freed",
    FaultKind.BAD_OPERAND: "an operand has a value that the instruction does not allow",
}


def place_of(spec: LaunchSpec, pc: int) -> Place:
    program = spec.executable.program
    return program.module.place(program.operations[pc].origin.line)


def thread_name(spec: LaunchSpec, warp: Warp, lane: int) -> str:
    number, (x, y, _) = warp.index * WARP_SIZE + lane, spec.block
    return f"block {_block_index(warp.block)}, thread {(number % x, number // x % y, number // (x * y))}"


def _block_index(block: Block) -> tuple[int, ...]:
    return tuple(block.index.numpy().tolist())


def fault_error(spec: LaunchSpec, warp: Warp, fault: Fault) -> Error:
    kind = FaultKind(fault.kind)
    if kind == FaultKind.DEADLOCK:
        return _deadlock_error(spec, warp)
    event = _EVENTS.get(kind) or _bad_access(spec, warp, fault)
    return fault_in(spec, warp, fault.lane, warp.pc, event, kind.name.lower())


def fault_in(spec: LaunchSpec, warp: Warp, lane: int, pc: int, event: str, kind: str) -> KernelFault:
    program = spec.executable.program
    message = f"kernel '{program.kernel.name}', {thread_name(spec, warp, lane)}: {event}"
    if source := program.operations[pc].origin.source:
        message += f"; from {program.module.source_files.get(source.file, 'its source')}:{source.line}"
    return KernelFault(message, place_of(spec, pc), kind)


def _bad_access(spec: LaunchSpec, warp: Warp, fault: Fault) -> str:
    space, address = Space(fault.space), fault.address % 2**64
    access = f"{Direction(fault.direction).name.lower()} of {fault.nbytes} bytes at {space.name.lower()} address"
    return f"the {access} {address:#x} {_PROBLEMS[FaultKind(fault.kind)]}: {_surroundings(spec, warp, space, address)}"


def _surroundings(spec: LaunchSpec, warp: Warp, space: Space, address: int) -> str:
    grid = warp.block.grid
    if space in (Space.SHARED, Space.CLUSTER):
        return f"a block's shared memory is the {grid.shared_end - grid.shared_start} bytes at {grid.shared_start:#x}"
    if space != Space.GLOBAL:
        sizes = {Space.LOCAL: grid.local_bytes, Space.CONSTANT: grid.constant_bank_bytes}
        return f"that space has {sizes.get(space, grid.parameter_bytes)} bytes"
    nearest = spec.executable.module.memory.nearest(address)
    if nearest is None:
        return "nothing is allocated"
    if address < nearest.address:
        return f"it is {nearest.address - address} bytes before the nearest allocation, {nearest}"
    if nearest.distance_to(address):
        beyond = address - nearest.address - nearest.nbytes
        return f"it is {beyond} bytes past the end of the nearest allocation, {nearest}"
    state = ", which has been freed" if nearest.is_freed else ", which has no data" if nearest.data is None else ""
    return f"it is at offset {address - nearest.address} of the allocation {nearest}{state}"


def _deadlock_error(spec: LaunchSpec, warp: Warp) -> DeadlockError:
    block = warp.block
    waits = [(index, *wait) for index in range(block.grid.warps_per_block) for wait in _waits(block.warps[index])]
    lines = _grouped((f"{what} at {place_of(spec, pc)}", str(index)) for index, what, pc in waits)
    message = f"deadlock in kernel '{spec.executable.function.name}', block {_block_index(block)}"
    _, _, first_pc = waits[0]
    place = dataclasses.replace(place_of(spec, first_pc), text="")
    return DeadlockError(message + "".join(f"\n  {line}" for line in lines), place)


def _waits(warp: Warp) -> Iterator[tuple[str, int]]:
    """What each part of a warp waits for, and at which operation."""
    if warp.state == WarpState.AT_BARRIER:
        barrier = warp.block.barriers[warp.arrival.barrier]
        expected = barrier.expected_warps or warp.block.live_warps
        yield f"wait for barrier {warp.arrival.barrier} ({barrier.arrived_warps} of {expected} warps)", warp.arrival.pc
    elif warp.state != WarpState.EXITED:
        for path in (warp.paths[index] for index in range(warp.path_count)):
            if path.state == PathState.GATHERING:
                yield f"have lanes {path.lanes:#010x} waiting for lanes {path.awaited & warp.live:#010x}", path.pc
            elif path.state == PathState.AT_BARRIER:
                yield f"have lanes {path.lanes:#010x} waiting at a barrier for the warp's other lanes", path.pc - 1


def _grouped(waits: Iterable[tuple[str, str]]) -> list[str]:
    warps = defaultdict(list)
    for what, warp in waits:
        warps[what].append(warp)
    return [f"warps {', '.join(names)} {what}" for what, names in warps.items()]


def whereabouts(spec: LaunchSpec, blocks: Iterable[Block]) -> list[str]:
    """How many of these blocks' warps are at each line, most first."""
    counts: dict[str, int] = defaultdict(int)
    for block in blocks:
        for warp in (block.warps[index] for index in range(block.grid.warps_per_block)):
            if warp.state == WarpState.AT_BARRIER:
                counts[f"at a barrier at {place_of(spec, warp.arrival.pc)}"] += 1
            elif warp.state != WarpState.EXITED:
                counts[f"at {place_of(spec, warp.pc)}"] += 1
    return [f"{count} warps {where}" for where, count in sorted(counts.items(), key=lambda item: -item[1])]
