"""Loops of memory accesses, by their operation and the addresses of a warp's lanes."""

from __future__ import annotations

from dataclasses import dataclass

from microbenchmarks.bench import Loop, fold, scramble


def access(opcode: str, width: int, address: str, slot: int) -> str:
    """One access of `width` bytes for each lane, whose result if any goes to registers of its own."""
    words = max(width // 4, 1)
    kind = {1: "u8", 4: "u32", 8: "v2.u32", 16: "v4.u32"}[width]
    own = "{" + ", ".join(f"%r{slot * words + k}" for k in range(words)) + "}"
    if opcode.startswith("ld"):
        return f"{opcode}.{kind} {own}, [{address}];"
    if opcode.startswith("st"):
        return f"{opcode}.{kind} [{address}], {{{', '.join(['%r155'] * words)}}};"
    if opcode.startswith("cp"):
        return f"{opcode} [%r159+{slot * 32 * width}], [{address}], {width};"
    if opcode.startswith("red"):
        return f"{opcode} [{address}], %r158;"
    return f"{opcode} %r{slot}, [{address}], %r158{', %zero' * ('cas' in opcode)};"


@dataclass(frozen=True)
class Pattern:
    """Each trip, each warp makes `unroll` accesses, and waits for their results."""

    opcode: str
    footprint: int
    width: int = 4
    group: int = 1
    """How many neighbouring lanes access neighbouring elements."""
    stride: int | None = None
    """Bytes from one group to the next; by default they touch."""
    random: bool = False
    """Each group goes to a random multiple of `stride`, rather than sweeping the footprint."""
    unroll: int = 8

    @property
    def group_stride(self) -> int:
        return self.width * self.group if self.stride is None else self.stride

    @property
    def row_bytes(self) -> int:
        return self.group_stride * 32 // self.group

    def loop(self, warps: int, shared_bytes: int = 0) -> Loop:
        """For a launch of that many warps in all."""
        setup = f"""
        mad.lo.u32 %r158, %thread, %zero, 1;
        mad.lo.u32 %r155, %global_thread, 0x9e3779b1, 0x7f4a7c15;
        mad.lo.u32 %r159, %lane, {self.width}, %tile;
        rem.u32 %r157, %lane, {self.group};
        mul.lo.u32 %r157, %r157, {self.width};
        div.u32 %r156, {"%global_thread" if self.random else "%lane"}, {self.group};"""
        body = self._scattered(warps) if self.random else self._sweep(warps)
        if self.opcode.startswith(("ld", "atom")):
            body += fold(self.unroll * max(self.width // 4, 1))
        elif self.opcode.startswith("cp"):
            body += "cp.async.wait_all;"
        return Loop(body, setup, shared_bytes=shared_bytes)

    def _locate(self) -> tuple[str, str]:
        if ".shared" in self.opcode and not self.opcode.startswith("cp"):
            return "add.u32 %offset, %offset, %tile;", "%offset"
        return "cvt.u64.u32 %at, %offset; add.u64 %at, %at, %data;", "%at"

    def _sweep(self, warps: int) -> str:
        tile_bytes = self.row_bytes * self.unroll
        locate, address = self._locate()
        tiles = max(self.footprint // max(tile_bytes, 1), 1)
        lines = [
            f"mad.lo.u32 %index, %trip, {warps}, %global_warp; rem.u32 %index, %index, {tiles};",
            f"mad.lo.u32 %offset, %r156, {self.group_stride}, %r157;",
            f"mad.lo.u32 %offset, %index, {tile_bytes}, %offset;",
            f"mad.lo.u32 %offset, %trip, %zero, %offset; {locate}",
        ]
        accesses = (access(self.opcode, self.width, f"{address}+{k * self.row_bytes}", k) for k in range(self.unroll))
        return "\n".join([*lines, *accesses])

    def _scattered(self, warps: int) -> str:
        locate, address = self._locate()
        lines = [f"mad.lo.u32 %index, %trip, {32 * warps}, %r156;", scramble("%index")]
        for k in range(self.unroll):
            lines += [
                "mad.lo.u32 %index, %index, 1664525, 1013904223;",
                f"mul.hi.u32 %offset, %index, {self.footprint // self.group_stride};",
                f"mad.lo.u32 %offset, %offset, {self.group_stride}, %r157; {locate}",
                access(self.opcode, self.width, address, k),
            ]
        return "\n".join(lines)


def chase(opcode: str, lane_stride: int = 0, shared_bytes: int = 0) -> Loop:
    """Sixteen loads of a pointer to the next."""
    setup = f"mad.wide.u32 %d0, %lane, {lane_stride}, %data;"
    body = f"{opcode}.u64 %d0, [%d0];" * 16
    return Loop(body, setup, "cvt.u32.u64 %sum, %d0;", shared_bytes=shared_bytes)
