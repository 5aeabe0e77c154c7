"""Texture references: what the host and each stream bind them to, and what a launch keeps of that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from mgsim.core.textures.table import Bindings
from mgsim.errors import UsageError
from mgsim.ptx.program import Variable
from mgsim.system.arrays import DeviceArray
from mgsim.system.observers import observed
from mgsim.system.operation import Operation
from mgsim.system.textures import Texture, make_texture
from mgsim.system.units import ps

if TYPE_CHECKING:
    from mgsim.system.kernel import Kernel
    from mgsim.system.module import Module
    from mgsim.system.stream import Stream

UNBOUND = "unbound"
_DECLARED_MODES = {"clamp_ogl": "clamp", "clamp_to_edge": "clamp", "clamp_to_border": "border"}


@observed("module.device._host")
class TextureReference:
    """Binding waits for nothing, and matters only to launches that are issued later."""

    def __init__(self, module: Module, variable: Variable) -> None:
        self.module, self.name, self._variable = module, variable.name, variable
        self._address = module._loaded.address_of(variable)
        self._textures: dict[Stream | None, Texture] = {}
        """The host's is under None."""
        self._has_warned = False

    def __repr__(self) -> str:
        return f"<texture reference '{self.name}' of {self.module.file} on GPU {self.module.device.index}>"

    def bind(self, source: DeviceArray, **sampling: Any) -> Operation:
        return self._bind(None, source, sampling)

    def unbind(self) -> Operation:
        return self._unbind(None)

    def _bind(self, stream: Stream | None, source: DeviceArray, sampling: Mapping[str, Any]) -> Operation:
        texture = make_texture(self.module.device, source, {**_declared_sampling(self._variable), **sampling})
        operation = Rebinding("bind", self, stream, texture.label)
        self._textures[stream] = texture
        return operation

    def _unbind(self, stream: Stream | None) -> Operation:
        operation = Rebinding("unbind", self, stream, UNBOUND)
        self._textures.pop(stream, None)
        return operation


class Rebinding(Operation):
    """An instant on its GPU's timeline. It enters no queue, so nothing waits for it."""

    finished = True

    def __init__(self, kind: str, reference: TextureReference, stream: Stream | None, label: str) -> None:
        super().__init__(stream or reference.module.device.default_stream, reference.name)
        self.kind, self._details = kind, {"texture": label, "scope": "host" if stream is None else "stream"}
        machine = self._gpu.machine
        machine.host.spend(ps(machine.host.costs.bind_ns))
        self._issued_ps = self._arrival_ps = self._start_ps = self._end_ps = machine.host.now_ps
        self.index = len(machine.operations)
        machine.operations.append(self)


def checked_reference(reference: Any, stream: Stream) -> TextureReference:
    if not isinstance(reference, TextureReference) or reference.module.device is not stream.device:
        raise UsageError(f"{stream!r} takes a texture reference from a module of its own GPU, not {reference!r}")
    return reference


class Snapshot:
    """What a launch and its children keep, whatever is bound afterwards."""

    def __init__(self, module: Module, stream: Stream) -> None:
        self._textures = {
            reference: reference._textures.get(stream) or reference._textures.get(None)
            for reference in module._references.values()
        }
        descriptors = {ref._address: bound.descriptor if bound else None for ref, bound in self._textures.items()}
        self.bindings = Bindings(stream._gpu.texture_objects, descriptors)

    def details(self, kernel: Kernel) -> dict[str, str]:
        """Of the references that the kernel names."""
        parts = [
            f"{reference.name}: {texture.label if texture else UNBOUND}"
            for reference, texture in self._textures.items()
            if reference._variable in kernel._executable.variables
        ]
        return {"textures": "; ".join(parts)} if parts else {}

    def warn_of_unbound(self, addresses: Iterable[int], launch: Operation) -> None:
        for reference in self._textures:
            if reference._address in addresses and not reference._has_warned:
                reference._has_warned = True
                place = reference.module._program.place(reference._variable.line)
                message = f"{place}: texture reference '{reference.name}' is not bound, so {launch} read zeros from it"
                launch._gpu.machine.console.warn(message)


def _declared_sampling(variable: Variable) -> dict[str, Any]:
    """From an initialiser, as in `.global .texref image = { filter_mode = linear };`."""
    declared, sampling = dict(variable.properties), dict[str, Any]()
    if "filter_mode" in declared:
        sampling["filter"] = declared["filter_mode"].replace("nearest", "point")
    if "normalized_coords" in declared:
        sampling["normalized_coords"] = declared["normalized_coords"] != "0"
    if any(key.startswith("addr_mode") for key in declared):
        modes = [declared.get(f"addr_mode_{axis}", "clamp") for axis in range(3)]
        sampling["address"] = tuple(_DECLARED_MODES.get(mode, mode) for mode in modes)
    return sampling
