"""Finds the loops in which threads may wait for each other, or for the clock."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from mgsim.isa.operations import Operation
from mgsim.isa.registry import Effect
from mgsim.lowering.routine import BasicBlock, Routine
from mgsim.ptx.program import Function, Register


def find_polling_loops(routines: Collection[Routine]) -> Iterator[BasicBlock]:
    """The blocks that branch back in a loop whose end depends on a poll."""
    polling = _polling_blocks(routines)
    for routine in routines:
        if not polling.isdisjoint(routine.blocks):
            yield from _loops_of(routine, polling)


def _is_poll(operation: Operation) -> bool:
    return operation.form.effect is Effect.POLL


def _may_read_a_poll(operation: Operation) -> bool:
    """A call's result comes back through the stack, where debug builds also keep their variables."""
    return _is_poll(operation) or (operation.form.mnemonic == "ld" and operation.form["SPACE"] in ("", "local"))


def _polling_blocks(routines: Collection[Routine]) -> set[BasicBlock]:
    """Those that poll, themselves or through any chain of calls."""
    owners = {block: routine.function for routine in routines for block in routine.blocks}
    polling = {block for block in owners if any(map(_is_poll, block.operations))}
    functions: set[Function] = set()
    while found := {owners[block] for block in polling} - functions:
        functions |= found
        polling.update(block for block in owners if not found.isdisjoint(block.callees))
    return polling


def _loops_of(routine: Routine, polling: set[BasicBlock]) -> Iterator[BasicBlock]:
    successors, blocks = routine.successors(), routine.blocks
    surely, perhaps = _derived(routine, _is_poll), _derived(routine, _may_read_a_poll)

    def leaves_on_poll(loop: range) -> bool:
        polled = perhaps if any(blocks[index] in polling for index in loop) else surely
        exits = (blocks[index] for index in loop if any(successor not in loop for successor in successors[index]))
        return any(block.operations and block.operations[-1].guard in polled for block in exits)

    for last, following in enumerate(successors):
        if any(leaves_on_poll(range(first, last + 1)) for first in following):
            yield blocks[last]


def _derived(routine: Routine, is_origin: Callable[[Operation], bool]) -> set[Register]:
    """The results of some operations, and all that is computed from them."""
    derived = {result for operation in filter(is_origin, routine.operations()) for result in operation.results}
    known = 0
    while len(derived) > known:
        known = len(derived)
        for operation in routine.operations():
            if not derived.isdisjoint(operation.sources):
                derived.update(operation.results)
    return derived
