"""Gives each operation of a lowered kernel its pipe, its times and its places in the scoreboard."""

from __future__ import annotations

import functools
import operator
import re
from dataclasses import dataclass

import numpy as np

from mgsim.config.timing import PIPES, TimingConfig
from mgsim.errors import ConfigError
from mgsim.isa.costs import Work
from mgsim.isa.operations import Constant, Operation, Source, storage_of
from mgsim.isa.registry import Effect
from mgsim.lowering.linking import Program
from mgsim.lowering.packing import lanes_bytes
from mgsim.lowering.routine import literal_of
from mgsim.native.structs import CACHE_LINE_BYTES
from mgsim.timing.memory import request
from mgsim.timing.sm.convergence import convergence_points
from mgsim.timing.sm.debugging import serialize
from mgsim.timing.sm.state import (
    CODE_LINE_NUMBERS,
    INLINE_READS,
    LOOKAHEAD_LINES,
    MOST_GROUPS,
    TICKS,
    Kind,
    Stall,
    TimedOp,
)

INSTRUCTION_BYTES = 16
PROLOGUE_LOADS = 2
"""The stack pointer, and the descriptor of global memory."""
LOWER_HALF = (1 << 32) - 1
WGMMA_ROWS = 64
WGMMA_LINES_PER_WAVEFRONT = 16
LOOKAHEAD_OPERATIONS = 16
LONGEST_OPERATION_CYCLES = 10**8
"""Its ticks must fit in 32 bits."""
BRANCHES = ("branch", "call", "recursive_call", "indirect_call", "indirect_branch")
UNITS = frozenset(
    (*Work, "add", "multiply_high", "divide_32_signed", "divide_64_narrow", "converge", "parameter", *BRANCHES)
)
"""The keys of `gpu.timing.units`: the classes of work, and those that this file tells apart within them."""
_KINDS = {
    Work.FREE: Kind.FREE,
    Work.MEMORY: Kind.MEMORY,
    Work.TEXTURE: Kind.MEMORY,
    Work.DIVIDE_64: Kind.DIVIDE_64,
    Work.ASYNC_COPY: Kind.COPY,
    Work.ASYNC_COMMIT: Kind.COPY_COMMIT,
    Work.ASYNC_WAIT: Kind.COPY_WAIT,
    Work.TENSOR_ASYNC: Kind.PRODUCT,
    Work.TENSOR_COMMIT: Kind.PRODUCT_COMMIT,
    Work.TENSOR_WAIT: Kind.PRODUCT_WAIT,
}
_WAITS = (Work.ASYNC_WAIT, Work.TENSOR_WAIT)
_PRODUCTS = ("tensor", "tensor_fp64", "tensor_async")
_PASSES_IN_AN_INSTRUCTION = {"tensor": 2, "tensor_fp64": 1}
_NOT_IN_L1 = frozenset(("cg", "cv", "volatile", "mmio", "bulk", "L1::no_allocate"))
_STREAMING = frozenset(("cs", "lu", "L1::evict_first", "L2::evict_first"))


@dataclass(frozen=True)
class KernelCosts:
    ops: np.ndarray
    registers: np.ndarray
    code_offsets: np.ndarray
    lookahead: np.ndarray
    units: np.ndarray
    """Each operation's class, by its key under `gpu.timing.units`."""
    is_branch: np.ndarray
    """An exit under a guard is one too."""

    @functools.cached_property
    def distinct_units(self) -> tuple[list[str], np.ndarray]:
        """The classes that occur, and each operation's place among them."""
        names, places = np.unique(self.units, return_inverse=True)
        return names.tolist(), places

    @functools.cached_property
    def uses_tensor_cores(self) -> bool:
        return bool(np.isin(self.units, (Work.TENSOR, Work.TENSOR_ASYNC)).any())


def unit_of(operation: Operation) -> str:
    work = operation.cost.work
    if work == Work.MULTIPLY_WIDE and operation.form.has("hi"):
        return "multiply_high"
    if work == Work.DIVIDE_32 and operation.form.type().is_signed:
        return "divide_32_signed"
    if operation.form.opcode == "mgsim.call":
        return "call"
    if operation.form.opcode in ("mgsim.return", "mgsim.jump"):
        return "indirect_branch"
    return "add" if work == Work.ALU and operation.form.mnemonic in ("add", "sub", "addc", "subc") else work.value


def _units_of(program: Program) -> list[str]:
    """Lanes that call different functions go in turn, and each turn costs as much, so it is charged as they return."""
    special = dict.fromkeys(program.recursive_calls, "recursive_call")
    special |= dict.fromkeys(program.indirect_returns, "indirect_call")
    return [special.get(position) or unit_of(operation) for position, operation in enumerate(program.operations)]


def ticks_of(timing: TimingConfig, name: str, count: float) -> tuple[int, int, int, int]:
    """A `Cost` for `count` operations of a class, which follow each other through the pipe."""
    unit = timing.units[name]
    interval = unit.interval_cycles / timing.pipes.get(unit.pipe, 1)
    slots, latency = unit.instructions * count, unit.latency_cycles + max(count - 1, 0) * interval
    if name in _PRODUCTS:
        slots = unit.instructions * max(count / _PASSES_IN_AN_INSTRUCTION.get(name, count), 1)
        latency = unit.latency_cycles + count * interval
    if max(latency, count * interval) > LONGEST_OPERATION_CYCLES:
        raise ConfigError(f"gpu.timing.units.{name} makes an instruction last over {LONGEST_OPERATION_CYCLES} cycles")
    cause = Stall.SHORT_SCOREBOARD if unit.pipe in ("xu", "lsu") else Stall.WAIT
    hold = round(latency if unit.blocking or unit.pipe == "none" else slots) * TICKS
    hold += Stall.BRANCH_RESOLVING if name in BRANCHES else Stall.WAIT
    return round(slots * TICKS), round(count * interval * TICKS), round(latency) * TICKS + cause, hold


@functools.cache
def _request_flags(opcode: str) -> int:
    words = opcode.split(".")
    is_ordered = bool({"relaxed", "acquire", "release"} & {*words}) and "cta" not in words
    flags = request.SKIPS_L1 if is_ordered or _NOT_IN_L1 & {*words} else 0
    flags |= request.STREAMING if _STREAMING & {*words} else 0
    flags |= request.TEXTURE if words[0] in ("tex", "tld4", "txq") else 0
    if words[0] in ("atom", "red"):
        flags |= request.FLOAT_ATOMIC if "add" in words and "f" in words[-1] else 0
        flags |= request.COMPARE_AND_SWAP if "cas" in words else 0
    return flags


def _operand_wavefronts(operation: Operation) -> int:
    """A warp's quarter of what wgmma reads from shared memory: 32 bytes for each column of B and each row of A."""
    columns = int(re.split("[nk]", operation.form["SHAPE"])[1])
    return -(-(columns + WGMMA_ROWS * ("a_descriptor" in operation.form.shapes)) // WGMMA_LINES_PER_WAVEFRONT)


def _flags_of(operation: Operation, is_read: bool) -> int:
    if operation.cost.work in _WAITS:
        return min(int(operation.cost.count), MOST_GROUPS - 1)
    if operation.cost.work == Work.TENSOR_ASYNC:
        return min(_operand_wavefronts(operation), np.iinfo(np.uint8).max)
    flags, words = _request_flags(operation.form.opcode), operation.form.opcode.split(".")
    if words[0] in ("atom", "red"):
        operand = operation.sources[-1]
        flags |= request.RETURNS_VALUE if is_read else 0
        is_count = "add" in words and type(operand) is Constant and operand.value == 1 and operand.base is None
        flags |= request.COUNTS_LANES if is_count and not is_read else 0
    return flags


def _kind_of(operation: Operation, timing: TimingConfig) -> Kind:
    work, opcode = operation.cost.work, operation.form.opcode
    if work == Work.FREE and operation.form.effect in (Effect.PURE, Effect.COPY):
        return Kind.ABSORBED
    if work == Work.FENCE:
        scope = opcode.rpartition(".")[2]
        return Kind.SYSTEM_FENCE if scope == "sys" else Kind.GPU_FENCE if scope in ("gl", "gpu") else Kind.BLOCK_FENCE
    if work in (Work.MEMORY, Work.ASYNC_COPY) and "mbarrier" in opcode:
        if opcode.startswith("cp."):
            return Kind.COPY_AND_SIGNAL
        return Kind.AWAIT_SIGNAL if "_wait" in opcode else Kind.MEMORY
    return _KINDS.get(work, Kind.SHUFFLE if timing.units[unit_of(operation)].pipe == "lsu" else Kind.PLAIN)


def _arithmetic_runs(operations: list[Operation], ops: np.ndarray) -> list[int]:
    runs = [0]
    for operation, kind in zip(reversed(operations), ops["kind"][::-1].tolist(), strict=True):
        is_pure = operation.form.effect in (Effect.PURE, Effect.COPY) and operation.cost.work not in _PRODUCTS
        is_plain = is_pure and kind in (Kind.PLAIN, Kind.ABSORBED, Kind.FREE)
        runs.append(min(runs[-1] + 1, np.iinfo(np.uint8).max) if is_plain else 0)
    return runs[:0:-1]


def _lookahead(program: Program) -> np.ndarray:
    lines = {
        register: (1 << -(-lanes_bytes(storage_of(register)) // CACHE_LINE_BYTES)) - 1 << offset // CACHE_LINE_BYTES
        for register, offset in program.registers.offsets.items()
    }
    masks, known = [], (1 << LOOKAHEAD_LINES) - 1
    for operation in program.operations:
        masks.append(
            functools.reduce(operator.or_, (lines[r] for r in (*operation.reads(), *operation.results)), 1) & known
        )
    padded = np.array(masks + [0] * (LOOKAHEAD_OPERATIONS - 1), np.int64)
    return np.bitwise_or.reduce(np.lib.stride_tricks.sliding_window_view(padded, LOOKAHEAD_OPERATIONS), axis=1)


def _forwarded(operations: list[Operation], ops: np.ndarray) -> np.ndarray:
    """The arithmetic whose result goes to another pipe. The two halves of the FMA pipe count as one."""
    pipes = np.where(ops["pipe"] == PIPES.index("fma_heavy"), PIPES.index("fma"), ops["pipe"]).tolist()
    readers: dict[Source, set[int]] = {}
    for operation, pipe in zip(operations, pipes, strict=True):
        for source in operation.sources if operation.cost.work != Work.FREE else ():
            readers.setdefault(source, set()).add(pipe)
    is_read_elsewhere = [
        any(readers.get(result, {pipe}) != {pipe} for result in operation.results)
        for operation, pipe in zip(operations, pipes, strict=True)
    ]
    return np.isin(pipes, [PIPES.index("alu"), PIPES.index("fma")]) & is_read_elsewhere


def _parameter_loads(program: Program, ops: np.ndarray) -> np.ndarray:
    """How many values ptxas fetches from the constant bank at each operation: each one, where it is first used."""
    loads, seen = np.zeros(len(ops), np.int32), set[object]()
    waiting = PROLOGUE_LOADS
    for position, operation in enumerate(program.operations):
        bases = {source.base for source in operation.sources if type(source) is Constant and source.base is not None}
        waiting += len(bases - seen)
        seen |= bases
        if ops["cost"]["issue"][position]:
            loads[position], waiting = waiting, 0
    return loads


def _constant_moves(operation: Operation) -> int:
    """An instruction holds 32 bits of a constant, so most doubles and wide addends are first moved into registers."""
    if operation.cost.work == Work.FP64:
        return 2 * sum(bool((literal_of(source) or 0) & LOWER_HALF) for source in operation.sources)
    is_wide_sum = operation.cost.work == Work.MULTIPLY_64 and operation.form.mnemonic == "mad"
    return 2 * (is_wide_sum and any(map(literal_of, operation.sources[2:])))


def _add_overheads(program: Program, timing: TimingConfig, ops: np.ndarray) -> None:
    """What ptxas puts between the operations."""
    cost, operations = ops["cost"], program.operations
    cost["latency"][_forwarded(operations, ops)] += timing.control.forwarding_cycles * TICKS
    moves = np.array([_constant_moves(operation) for operation in operations], np.int32)
    loads = (_parameter_loads(program, ops) + moves) * ticks_of(timing, "parameter", 1)[0]
    cost["interval"] += moves * TICKS * (ops["pipe"] == PIPES.index("fma_heavy"))  # every other move is a product
    cost["issue"] += loads
    cost["hold"] += loads // TICKS * TICKS
    barriers, (issue, _, latency, _) = convergence_points(program), ticks_of(timing, "converge", 1)
    cost["issue"][barriers] += issue
    cost["hold"][barriers] += latency
    ops["kind"][barriers] = np.where(ops["kind"][barriers] == Kind.ABSORBED, Kind.FREE, ops["kind"][barriers])


def cost_kernel(program: Program, timing: TimingConfig) -> KernelCosts:
    operations, slots = program.operations, program.registers.slots
    ticks, further = functools.cache(functools.partial(ticks_of, timing)), list[int]()
    read_anywhere = {register for operation in operations for register in operation.reads()}
    unwritten, ops = program.registers.slot_count, np.zeros(len(operations), TimedOp.dtype())
    units, rows = _units_of(program), []
    for operation, unit in zip(operations, units, strict=True):
        kind = _kind_of(operation, timing)
        reads = list({slots[source]: None for source in operation.sources if not isinstance(source, Constant)})
        writes = [slots[result] for result in operation.results]
        if kind == Kind.PRODUCT:  # its sums stay in the tensor core until a wait
            reads, writes = [slot for slot in reads if slot not in writes], []
        more_reads, more_writes = reads[INLINE_READS:], writes[1:]
        row = {
            "cost": ticks(unit, 1 if operation.cost.work in _WAITS else operation.cost.count),
            "reads": (reads + [0] * INLINE_READS)[:INLINE_READS],
            "guard": slots[operation.guard] if operation.guard else 0,
            "write": writes[0] if writes else unwritten,
            "more": len(further),
            "more_reads": len(more_reads),
            "more_writes": len(more_writes),
            "ptx_line": operation.origin.line,
            "kind": kind,
            "pipe": PIPES.index(timing.units[unit].pipe),
            "flags": _flags_of(operation, not read_anywhere.isdisjoint(operation.results)),
        }
        further += more_reads + more_writes
        rows.append(row)
    for name in rows[0]:
        ops[name] = [row[name] for row in rows]
    (serialize if program.debug_instructions else _add_overheads)(program, timing, ops)
    ops["arithmetic_run"] = _arithmetic_runs(operations, ops)
    code_offsets = (np.cumsum(ops["cost"]["issue"]) - ops["cost"]["issue"]) * INSTRUCTION_BYTES // TICKS
    ops["code_line"] = code_offsets // timing.instruction_cache.line_bytes % CODE_LINE_NUMBERS
    is_branch = np.isin(units, BRANCHES) | [op.cost.work == Work.EXIT and op.guard is not None for op in operations]
    return KernelCosts(ops, np.array(further, np.int32), code_offsets, _lookahead(program), np.array(units), is_branch)
