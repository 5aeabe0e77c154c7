"""Device properties and attributes"""

from __future__ import annotations

import re
from typing import Any

from mgsim import Device
from mgsim.cuda.calls import Pointer, call, require, store
from mgsim.cuda.runtime import Runtime
from mgsim.sizes import WARP_SIZE
from mgsim.system.shapes import FIRST_WITH_CLUSTERS

PITCH_ALIGNMENT, TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT = 512, 512, 32
_KHZ_PER_MHZ = 1000
_SUPPORTED = """
    deviceOverlap canMapHostMemory concurrentKernels unifiedAddressing streamPrioritiesSupported globalL1CacheSupported
    localL1CacheSupported managedMemory concurrentManagedAccess computePreemptionSupported cooperativeLaunch
    hostRegisterSupported memoryPoolsSupported
"""
_FIXED: dict[str, Any] = {
    **dict.fromkeys(_SUPPORTED.split(), 1),
    "warpSize": WARP_SIZE,
    "memPitch": 2**31 - 1,
    "totalConstMem": 65536,
    "textureAlignment": TEXTURE_ALIGNMENT,
    "texturePitchAlignment": TEXTURE_PITCH_ALIGNMENT,
    "maxTexture1D": 131072,
    "maxTexture1DLinear": 2**28,
    "maxTexture2D": [131072, 65536],
    "maxTexture2DLinear": [131072, 65000, 2097120],
    "maxTexture2DGather": [32768, 32768],
    "maxTexture3D": [16384, 16384, 16384],
    "maxTexture3DAlt": [8192, 8192, 32768],
    "maxTexture1DLayered": [32768, 2048],
    "maxTexture2DLayered": [32768, 32768, 2048],
}
"""As an H100 gives them. What mgsim does not model, such as surfaces, is 0."""
_PROPERTY_OF = {
    "MaxSharedMemoryPerBlock": "sharedMemPerBlock",
    "MaxSharedMemoryPerBlockOptin": "sharedMemPerBlockOptin",
    "MaxSharedMemoryPerMultiprocessor": "sharedMemPerMultiprocessor",
    "ReservedSharedMemoryPerBlock": "reservedSharedMemPerBlock",
    "MaxRegistersPerBlock": "regsPerBlock",
    "MaxRegistersPerMultiprocessor": "regsPerMultiprocessor",
    "TotalConstantMemory": "totalConstMem",
    "MaxPitch": "memPitch",
    "GpuOverlap": "deviceOverlap",
    "GlobalMemoryBusWidth": "memoryBusWidth",
    "ComputeCapabilityMajor": "major",
    "ComputeCapabilityMinor": "minor",
    "MaxBlockDim": "maxThreadsDim",
    "MaxGridDim": "maxGridSize",
}
"""Where an attribute's name differs from its property's by more than letter case and axis."""
_AXIS = re.compile(r"(?<=Dim)[XYZ]$|(?<=[Ddr])(Width|Height|Depth|Layers|Pitch)")
_AXES = {"X": 0, "Y": 1, "Z": 2, "Width": 0, "Height": 1, "Depth": 2, "Layers": -1, "Pitch": 2}


def _properties(device: Device) -> dict[str, Any]:
    gpu = device.config
    limits, dram, system = gpu.limits, gpu.timing.dram, gpu.system
    major, minor = divmod(gpu.compute_capability, 10)
    return {
        **_FIXED,
        "name": gpu.name.encode()[:255],
        "uuid": [f"mgsim GPU {device.index:<6}".encode()],
        "pciBusID": device.index,
        "major": major,
        "minor": minor,
        "multiProcessorCount": gpu.num_sms,
        "clockRate": round(gpu.clock_mhz * _KHZ_PER_MHZ),
        "totalGlobalMem": gpu.memory_bytes,
        "memoryClockRate": round(dram.clock_mhz * _KHZ_PER_MHZ),
        "memoryBusWidth": dram.channels * dram.channel_bits,
        "l2CacheSize": min(gpu.timing.l2.size_bytes, 2**31 - 1),
        "asyncEngineCount": 2 * system.host_copy_engines + bool(system.peer_copy_engines),
        "sharedMemPerBlock": limits.static_shared_bytes_per_block,
        "sharedMemPerBlockOptin": limits.shared_bytes_per_block,
        "sharedMemPerMultiprocessor": limits.shared_bytes_per_sm,
        "reservedSharedMemPerBlock": limits.reserved_shared_bytes_per_block,
        "regsPerBlock": limits.registers_per_block,
        "regsPerMultiprocessor": limits.registers_per_sm,
        "maxThreadsPerBlock": limits.threads_per_block,
        "maxThreadsPerMultiProcessor": limits.warps_per_sm * WARP_SIZE,
        "maxBlocksPerMultiProcessor": limits.blocks_per_sm,
        "maxThreadsDim": list(limits.block_shape),
        "maxGridSize": list(limits.grid_shape),
        "singleToDoublePrecisionPerfRatio": 64 if minor else 2,
        "clusterLaunch": int(gpu.compute_capability >= FIRST_WITH_CLUSTERS),
    }


@call("cudaGetDeviceProperties_v2", needs_gpu=False)
def cudaGetDeviceProperties(rt: Runtime, properties: Pointer, index: int) -> None:
    values = _properties(rt.device_at(index))
    require(properties)
    size = rt.ffi.sizeof(properties[0])
    rt.ffi.buffer(properties)[:] = bytes(size)
    for name in values.keys() & set(dir(properties)):
        setattr(properties, name, values[name])


@call(needs_gpu=False)
def cudaDeviceGetAttribute(rt: Runtime, value: Pointer, attribute: int, index: int) -> None:
    device, known = rt.device_at(index), rt.part(Attributes)
    if (device, attribute) not in known:
        known[device, attribute] = _attribute(device, rt.name_of("cudaDeviceAttr", attribute, "cudaDevAttr"))
    store(value, known[device, attribute])


class Attributes(dict[tuple[Device, int], int]):
    """Thrust and CUB ask before every launch."""


def _attribute(device: Device, name: str) -> int:
    require(name not in ("", "Max"))
    values = {key.lower(): value for key, value in _properties(device).items()}
    axis, name = _AXIS.search(name), _AXIS.sub("", name)
    found = values.get(_PROPERTY_OF.get(name, name).lower(), 0)
    return found[_AXES[axis[0]]] if axis and isinstance(found, list) else found


@call(needs_gpu=False)
def cudaDeviceGetPCIBusId(rt: Runtime, text: Pointer, size: int, index: int) -> None:
    require(text and size > 0)
    data = f"0000:{rt.device_at(index).index:02X}:00.0".encode()[: size - 1] + b"\0"
    rt.ffi.memmove(text, data, len(data))
