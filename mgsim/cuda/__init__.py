"""Drop-in libcudart and libnccl for compiled programs, and adapters for Triton's and Numba's kernels.

`building` compiles a library whose functions enter Python, from what `headers` reads; `programs` says which ones a
program needs. Inside the program, `entries` leads each call to its function in `families/`, which works on a `Runtime`.
"""

from mgsim.cuda.python_kernels import NumbaKernel, TritonKernel, launch_triton_ptx, numba_arguments

__all__ = ["NumbaKernel", "TritonKernel", "launch_triton_ptx", "numba_arguments"]
