"""Writes kernels/triton_*.ptx, each with a .json of its launch settings. Needs Triton 3.6, but no GPU."""

import runpy
from functools import partial
from pathlib import Path

import triton
import triton.language as tl

HERE = Path(__file__).resolve().parent


@triton.jit
def softmax(x, out, cols, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    v = tl.load(x + tl.program_id(0) * cols + j, mask=j < cols, other=-float("inf"))
    e = tl.exp(v - tl.max(v))
    tl.store(out + tl.program_id(0) * cols + j, e / tl.sum(e), mask=j < cols)


@triton.jit
def cross_entropy(logits, labels, loss, classes, BLOCK: tl.constexpr):
    row = logits + tl.program_id(0) * classes
    peak, total = -float("inf"), 0.0
    for base in range(0, classes, BLOCK):
        v = tl.load(row + base + tl.arange(0, BLOCK))
        higher = tl.maximum(peak, tl.max(v))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(v - higher))
        peak = higher
    tl.store(loss + tl.program_id(0), peak + tl.log(total) - tl.load(row + tl.load(labels + tl.program_id(0))))


@triton.jit
def attention(q, k, v, out, length, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    mine = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES))[:, None] * WIDTH
    queries = tl.load(q + mine)
    peak = tl.full((QUERIES,), -float("inf"), tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, WIDTH), tl.float32)
    for base in range(0, length, KEYS):
        theirs = head + (base + tl.arange(0, KEYS))[:, None] * WIDTH
        scores = tl.dot(queries, tl.trans(tl.load(k + theirs))) * (1.442695 / WIDTH**0.5)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        total = total * decay + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + theirs), mixed * decay[:, None])
        peak = higher
    tl.store(out + mine, (mixed / total[:, None]).to(tl.float16))


@triton.jit
def dropout(x, out, seed, n, RATE: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.load(x + i, mask=i < n, other=0.0) * (1 / (1 - RATE))
    tl.store(out + i, tl.where(tl.rand(seed, i) > RATE, kept, 0.0), mask=i < n)


@triton.jit
def layer_norm_backward(x, dy, gain, mean, inverse_deviation, dx, dgain, ROWS: tl.constexpr, COLS: tl.constexpr):
    j = tl.arange(0, COLS)
    gains, gain_sums = tl.load(gain + j), tl.zeros((COLS,), tl.float32)
    for row in range(tl.program_id(0) * ROWS, (tl.program_id(0) + 1) * ROWS):
        scale = tl.load(inverse_deviation + row)
        normal = (tl.load(x + row * COLS + j) - tl.load(mean + row)) * scale
        upstream = tl.load(dy + row * COLS + j)
        scaled = upstream * gains
        tl.store(dx + row * COLS + j, (scaled - (normal * tl.sum(normal * scaled) + tl.sum(scaled)) / COLS) * scale)
        gain_sums += upstream * normal
    tl.atomic_add(dgain + j, gain_sums, sem="relaxed")


@triton.jit
def adam(weights, gradients, mean, variance, n, RATE: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gradients + i, mask=i < n)
    m = 0.9 * tl.load(mean + i, mask=i < n) + 0.1 * g
    v = 0.999 * tl.load(variance + i, mask=i < n) + 0.001 * g * g
    tl.store(weights + i, tl.load(weights + i, mask=i < n) - RATE * m / (tl.sqrt(v) + 1e-8), mask=i < n)
    tl.store(mean + i, m, mask=i < n)
    tl.store(variance + i, v, mask=i < n)


@triton.jit
def embedding_backward(ids, gradients, table, WIDTH: tl.constexpr):
    token, j = tl.program_id(0), tl.arange(0, WIDTH)
    gradient = tl.load(gradients + token * WIDTH + j).to(tl.float32)
    tl.atomic_add(table + tl.load(ids + token) * WIDTH + j, gradient, sem="relaxed")


@triton.jit
def quantized_gemv(packed, scales, x, y, words, ROWS: tl.constexpr, WORDS: tl.constexpr):
    """Nibble k of word j weighs x[k * words + j]."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, WORDS), tl.float32)
    for base in range(0, words, WORDS):
        j = base + tl.arange(0, WORDS)[None, :]
        word = tl.load(packed + rows[:, None] * words + j)
        for k in tl.static_range(8):
            total += ((word >> 4 * k & 15) - 8).to(tl.float32) * tl.load(x + k * words + j).to(tl.float32)
    tl.store(y + rows, tl.sum(total, 1) * tl.load(scales + rows).to(tl.float32))


if __name__ == "__main__":
    emit = partial(
        runpy.run_path(str(HERE.parent / "workloads" / "_generate_triton.py"))["emit"], folder=HERE / "kernels"
    )
    emit("softmax", softmax, "*fp32 *fp32 i32", 4, BLOCK=1024)
    emit("cross_entropy", cross_entropy, "*fp32 *i32 *fp32 i32", 8, BLOCK=4096)
    emit("attention", attention, "*fp16 *fp16 *fp16 *fp16 i32", 2, WIDTH=64, QUERIES=32, KEYS=32)
    emit("dropout", dropout, "*fp32 *fp32 i32 i32", 8, RATE=0.2, BLOCK=1024)
    emit("layer_norm_backward", layer_norm_backward, "*fp32 " * 7, 8, ROWS=8, COLS=2048)
    emit("adam", adam, "*fp32 *fp32 *fp32 *fp32 i32", 4, RATE=0.01, BLOCK=1024)
    emit("embedding_backward", embedding_backward, "*i32 *fp16 *fp32", 4, WIDTH=512)
    emit("quantized_gemv", quantized_gemv, "*i32 *fp16 *fp16 *fp32 i32", 4, ROWS=8, WORDS=128)
