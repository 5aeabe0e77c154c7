"""What compiled code is made with: structures that Python, Numba and LLVM share, and cached compilation."""
