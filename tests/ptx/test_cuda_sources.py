import pytest

from mgsim import ptx
from mgsim.errors import ToolError
from mgsim.ptx import nvrtc
from mgsim.ptx.names import find_kernel

pytestmark = pytest.mark.usefixtures("nvidia_bin")


def test_cuda_and_standard_headers_can_be_included(config):
    source = b"""\xef\xbb\xbf#include <cstdint>\r
        #include <stdio.h>
        #include <cooperative_groups.h>
        #include <cub/block/block_reduce.cuh>
        #include <cuda_fp16.h>
        __global__ void total(std::uint32_t *p, __half *h) {
            __shared__ cub::BlockReduce<int, 64>::TempStorage room;
            printf("%d", cub::BlockReduce<int, 64>(room).Sum(*p));
            cooperative_groups::this_thread_block().sync();
            *h = __hadd(*h, __float2half(INFINITY));
        }"""
    module = ptx.load_image(source, "/total.cu", config)
    assert len(find_kernel(module, "total").parameters) == 2 and "vprintf" in module.functions


def test_what_nvcc_gives_device_code_needs_no_option(config):
    source = b"""#include <stdbool.h>
        #include <limits>
        #include <type_traits>
        __device__ uint most = std::is_signed<ushort>::value + std::numeric_limits<ushort>::max();
        __global__ void k(__int128 *p, int n) { *p *= n; }"""
    module = ptx.load_image(source, "/k.cu", config)
    assert module.variables["most"].initial == b"\xff\xff\0\0"


def test_a_result_is_cached_until_a_header_changes(config, tmp_path, empty_cache, monkeypatch):
    def value():
        return ptx.load(tmp_path / "k.cu", config).variables["x"].initial[0]

    (tmp_path / "lib").mkdir()
    (tmp_path / "k.cu").write_text('#include "lib/outer.h"\n__device__ char x = VALUE + MORE;')
    (tmp_path / "lib" / "outer.h").write_text('#include "inner.h"')
    config.nvrtc.options = ["-DMORE=10"]
    for number in (1, 2):
        (tmp_path / "lib" / "inner.h").write_text(f"#define VALUE {number}")
        assert value() == 10 + number
    monkeypatch.delattr(nvrtc, "_run")
    assert value() == 12


def test_a_kernel_can_launch_kernels(config):
    source = b"__global__ void child() {} __global__ void parent() { child<<<1, 1, 0, cudaStreamTailLaunch>>>(); }"
    assert "__cudaCDP2LaunchDeviceV2" in ptx.load_image(source, "k.cu", config).functions


def test_a_module_has_no_variables_but_its_own(config):
    assert list(ptx.load_image(b"#include <stddef.h>\n__device__ int x;", "k.cu", config).variables) == ["x"]


def test_a_helper_without_an_execution_space_is_device_code(config):
    source = b"inline int twice(int x) { return 2 * x; } __global__ void k(int *p) { *p = twice(*p); }"
    assert find_kernel(ptx.load_image(source, "k.cu", config), "k").body.statements


def test_a_compile_error_names_the_line(config):
    with pytest.raises(ToolError, match=r"(?s)^k.CU:2: .*missing"):
        ptx.load_image(b"__global__ void k() {\n missing(); }", "k.CU", config)
