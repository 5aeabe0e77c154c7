"""Serves a GPU's calls of the device runtime."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mgsim.core.requests import Request, Thread
from mgsim.errors import Error
from mgsim.system.runtime.cuda_calls import CudaCalls
from mgsim.system.runtime.family import CallingLaunch
from mgsim.system.runtime.heap import Heap
from mgsim.system.runtime.printing import Printer

if TYPE_CHECKING:
    from simpy.events import ProcessGenerator

    from mgsim.system.gpu import Gpu
    from mgsim.timing.grid_run import GridRun

NO_FORMAT = -1


class Server:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._heap = Heap(gpu.machine.memory, gpu.index, gpu.machine.config.execution)
        self._cuda = CudaCalls(gpu, self._heap)

    def serve(self) -> Iterator[None]:
        """A chore that takes the engine's requests, by grid, block and thread."""
        engine = self._gpu.engine
        requests, engine.requests = engine.requests, []
        for run, request in sorted(requests, key=lambda pair: pair[1].order):
            launch = self._gpu.resident[run]
            assert isinstance(launch, CallingLaunch)
            try:
                for thread in request.threads():
                    thread.give(self._call(request.service.name, launch, thread))
            except Error as error:
                if run.running:
                    engine.kill(run, error, request.cycle)
                    self._gpu.hear_later(run)
            if request.service.name == "cudaDeviceSynchronize":
                self._gpu.env.process(self._resume_after_children(launch, run, request))
            else:
                engine.resume(run, request)
            yield

    def _call(self, name: str, launch: CallingLaunch, thread: Thread) -> int | None:
        if name.startswith("cuda"):
            return self._cuda.call(name, launch, thread)
        arguments = thread.arguments()
        if name in ("malloc", "__cuda_syscall_aligned_malloc"):
            return self._heap.allocate(*arguments)
        if name == "free":
            self._heap.free(thread, *arguments)
            return None
        if name == "__assertfail":
            raise _failed_assertion(thread, *arguments)
        return self._print(thread, *arguments)

    def _print(self, thread: Thread, format: int, arguments: int) -> int:
        """CUDA's gives the number of arguments, and OpenCL's 0."""
        is_cuda = thread.request.service.name == "vprintf"
        if is_cuda and not format:
            return NO_FORMAT
        printer = Printer(thread, arguments)
        self._gpu.machine.console.print(printer.text(format))
        return printer.count * is_cuda

    def _resume_after_children(self, launch: CallingLaunch, run: GridRun, request: Request) -> ProcessGenerator:
        for child in tuple(launch._by_block.get(request.block, ())):
            if not child.finished:
                yield child._ended()
        self._gpu.engine.resume(run, request, int(self._gpu.env.now))
        self._gpu.engine_changed()


def _failed_assertion(thread: Thread, message: int, file: int, line: int, function: int, character_bytes: int) -> Error:
    condition, source, name = (
        thread.string(address).decode(errors="replace") if address else "?" for address in (message, file, function)
    )
    return thread.fault(f"assertion `{condition}` failed at {source}:{line}, in {name}", "assert")
