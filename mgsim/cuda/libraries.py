"""The libraries that mgsim stands in for, and every symbol that each must have for programs to load."""

from __future__ import annotations

from dataclasses import dataclass

from elftools.elf.elffile import ELFFile

from mgsim.cuda.headers import wheel_file

_NOT_IN_13 = """
    __cudaRegisterSurface __cudaRegisterTexture cudaBindSurfaceToArray cudaBindTextureToMipmappedArray
    cudaGetSurfaceReference cudaGetTextureObjectTextureDesc_v2 cudaGraphAddDependencies_v2 cudaGraphAddNode_v2
    cudaGraphGetEdges_v2 cudaGraphNodeGetDependencies_v2 cudaGraphNodeGetDependentNodes_v2
    cudaGraphRemoveDependencies_v2 cudaLaunchCooperativeKernelMultiDevice cudaMemPrefetchAsync_v2_ptsz
    cudaProfilerInitialize cudaSetDoubleForDevice cudaSetDoubleForHost cudaSignalExternalSemaphoresAsync_v2
    cudaSignalExternalSemaphoresAsync_v2_ptsz cudaStreamGetCaptureInfo_v2_ptsz cudaStreamGetCaptureInfo_v3
    cudaStreamGetCaptureInfo_v3_ptsz cudaStreamUpdateCaptureDependencies_v2 cudaStreamUpdateCaptureDependencies_v2_ptsz
    cudaWaitExternalSemaphoresAsync_v2 cudaWaitExternalSemaphoresAsync_v2_ptsz
"""
_REST_OF_NCCL = """
    ncclCommDeregister ncclCommInitRankScalable ncclCommRegister ncclCommRevoke ncclCommShrink ncclCommWindowDeregister
    ncclCommWindowRegister ncclDevCommCreate ncclDevCommDestroy ncclGather ncclGroupSimulateEnd ncclRedOpCreatePreMulSum
    ncclRedOpDestroy ncclResetDebugInit ncclScatter
"""


@dataclass(frozen=True)
class Library:
    soname: str
    major: int
    """The CUDA version whose types it uses."""
    prefix: str

    def undeclared_symbols(self) -> set[str]:
        """It has these besides the functions that the headers declare."""
        if self == NCCL:
            return set(_REST_OF_NCCL.split())
        with wheel_file("lib/libcudart.so.13").open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            names = {symbol.name for symbol in symbols if symbol.name.lstrip("_").startswith(self.prefix)}
        return names | set(_NOT_IN_13.split() if self.major < 13 else ())


NCCL = Library("libnccl.so.2", 13, "nccl")
LIBRARIES = {
    library.soname: library
    for library in (
        Library("libcudart.so.11.0", 11, "cuda"),
        Library("libcudart.so.12", 12, "cuda"),
        Library("libcudart.so.13", 13, "cuda"),
        NCCL,
    )
}
