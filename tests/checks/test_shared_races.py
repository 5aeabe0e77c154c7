import numpy as np
import pytest
from checks.kit import MODES, Snippet, machine, reports

pytestmark = pytest.mark.parametrize("mode", MODES)
DECLARATIONS = ".shared .align 16 .b32 tile[128]; .shared .b64 gate; .shared .b32 flag;"
# %r8 is the thread's own word, and %r9 that of thread %t ^ %n.
START = """mov.u32 %s, tile; mad.lo.u32 %r8, %t, 4, %s; xor.b32 %r9, %t, %n; mad.lo.u32 %r9, %r9, 4, %s;
setp.lt.u32 %p0, %t, 32; setp.eq.u32 %p3, %t, 0; add.u64 %rd1, %x, %own;
"""
WRITE, READ = "\nst.shared.u32 [%r8], %t; // write\n", "\nld.shared.u32 %r1, [%r9]; // read\n"
INIT = "@%p3 mbarrier.init.shared.b64 [gate], {}; @%p3 st.shared.u32 [flag], 0; bar.sync 0;"
AWAIT = "again: mbarrier.try_wait.parity.shared.b64 %p1, [gate], 0; @!%p1 bra again;"
FETCH = "cp.async.ca.shared.global [%r8], [%rd1], 4; cp.async.commit_group;"


def races(mode, body, partner=32, block=64, grid=1, **options):
    gpu = machine("checks.shared_races=true", mode=mode).devices[0]
    snippet = Snippet(START + body, DECLARATIONS)
    with reports() as texts:
        snippet.launch(gpu.stream(), gpu.zeros(128, np.uint32), 0, partner, grid, block, **options).synchronize()
    return snippet, texts


def test_a_missing_barrier_names_both_threads_and_lines_once(mode):
    snippet, (text,) = races(mode, f"setp.eq.u32 %p1, %t, 37; @%p1 {WRITE}{READ}", grid=5)
    heading, *accesses, remedy = text.split("\n  ")
    assert heading.startswith("race in the shared memory of kernel 'k', at offset 148 of tile (512 bytes) (GPU 0,")
    assert sorted(access.partition("), ")[2] for access in accesses) == [
        f"thread (37, 0, 0) writes it at {snippet.line('write')}",
        f"thread (5, 0, 0) reads it at {snippet.line('read')}",
    ]
    assert remedy == "no barrier lies between them"


# Each is free of races with what stands between the bars, and not without.
CASES = {
    "barrier": (32, f"{WRITE}|bar.sync 0;|{READ}"),
    "write after read": (32, f"{WRITE}bar.sync 0;{READ}|bar.sync 0;|st.shared.u32 [%r8], %r1;"),
    "write after all have read": (
        0,
        "ld.shared.u32 %r1, [%s];|bar.sync 0;|setp.eq.u32 %p1, %t, 63; @%p1 st.shared.u32 [%s], 1;",
    ),
    "write after write": (32, f"{WRITE}|bar.sync 0;|st.shared.u32 [%r9], 0;"),
    "atomics after one thread's reset": (0, "@%p3 st.shared.u32 [flag], 0;|bar.sync 0;|red.shared.add.u32 [flag], 1;"),
    "barrier with a vote": (32, f"{WRITE}|bar.red.or.pred %p1, 0, %p0;|{READ}"),
    "barrier in two branches": (
        32,
        f"{WRITE}|and.b32 %r2, %t, 1; setp.eq.u32 %p1, %r2, 0; @%p1 bra even;"
        f"barrier.sync 0; bra on; even: barrier.sync 0; on:|{READ}",
    ),
    "writers that have exited": (32, f"{WRITE}@%p0 exit;|bar.sync 0;|{READ}"),
    "named barrier": (32, f"@!%p0 bra take; {WRITE}bar.arrive 1, 64; ret; take:|bar.sync 1, 64;|{READ}"),
    "warp sync": (1, f"{WRITE}|bar.warp.sync -1;|{READ}"),
    "half a warp": (
        1,
        f"and.b32 %r2, %t, 16; setp.ne.u32 %p1, %r2, 0; @%p1 bra on; {WRITE}|bar.warp.sync 0xffff;|{READ}on:",
    ),
    "shuffle": (1, f"{WRITE}|shfl.sync.bfly.b32 %r2, %t, 1, 31, -1;|{READ}st.global.u32 [%rd1], %r1;"),
    "generic addresses": (
        32,
        f"{WRITE}|bar.sync 0;|cvt.u64.u32 %rd2, %r9; cvta.shared.u64 %rd2, %rd2; ld.u32 %r1, [%rd2];",
    ),
    "mbarrier": (32, f"{INIT.format(64)}{WRITE}mbarrier.arrive.shared.b64 %rd2, [gate];|{AWAIT}|{READ}"),
    "own copy": (0, f"{FETCH}|cp.async.wait_group 0;|{READ}"),
    "another's copy": (32, f"{FETCH}|cp.async.wait_all;|bar.sync 0;{READ}"),
    "older group": (32, f"{FETCH}|cp.async.commit_group;|cp.async.wait_group 1; bar.sync 0;{READ}"),
    "copy with an mbarrier": (
        32,
        f"{INIT.format(64)}{FETCH}cp.async.mbarrier.arrive.noinc.shared.b64 [gate];|{AWAIT}|{READ}",
    ),
    "bulk copy": (
        32,
        f"{INIT.format(1)}@%p3 mbarrier.arrive.expect_tx.shared.b64 %rd2, [gate], 256;"
        "@%p3 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%x], 256, [gate];"
        f"|{AWAIT}|bar.sync 0;{READ}",
    ),
    "atomics, then a read": (0, "atom.shared.add.u32 %r2, [%s], 1;|bar.sync 0;|ld.shared.u32 %r1, [%s];"),
    "flag": (
        32,
        f"{INIT.format(1)}@!%p0 bra take; {WRITE}bar.warp.sync -1; membar.cta; st.volatile.shared.u32 [flag], 1; ret;"
        f"take:|ld.volatile.shared.u32 %r2, [flag]; setp.eq.u32 %p1, %r2, 0; @%p1 bra take;|{READ}",
    ),
    "lock": (
        0,
        f"{INIT.format(1)}|lock: atom.shared.cas.b32 %r2, [flag], 0, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra lock;|"
        "ld.shared.u32 %r1, [%s]; st.shared.u32 [%s], %t; atom.shared.exch.b32 %r3, [flag], 0;",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_synchronisation_makes_the_difference(mode, name):
    partner, body = CASES[name]
    before, synchronisation, after = body.split("|")
    assert races(mode, before + synchronisation + after, partner, grid=3)[1] == []
    assert races(mode, before + after, partner)[1]


def test_synchronisation_orders_only_those_who_take_part(mode):
    pairs = "shr.u32 %r2, %t, 6; add.u32 %r2, %r2, 1; bar.sync %r2, 64;"
    assert not races(mode, WRITE + pairs + READ, partner=32, block=128)[1]
    assert races(mode, WRITE + pairs + READ, partner=64, block=128)[1]
    assert races(mode, f"{WRITE}bar.warp.sync -1;{READ}", partner=32)[1]


def test_stores_race_only_if_their_values_differ(mode):
    assert races(mode, "st.shared.v2.u32 [%s], {%n, %b};")[1] == []
    (text,) = races(mode, "st.shared.v2.u32 [%s], {%n, %t};", block=32)[1]
    assert "in one warp" in text


def test_neighbouring_bytes_do_not_race(mode):
    assert races(mode, "add.u32 %r2, %s, %t; st.shared.u8 [%r2], 1; ld.shared.u8 %r1, [%r2];")[1] == []


def test_blocks_that_use_the_same_storage_in_turn_do_not_race(mode):
    assert races(mode, f"{READ}bar.sync 0;{WRITE}", grid=5000 if mode == "timing" else 300)[1] == []


def test_a_cluster_barrier_orders_access_to_another_block(mode):
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    remote = "not.b32 %r2, %b; and.b32 %r2, %r2, 1;"
    remote += "mapa.shared::cluster.u32 %r2, %r8, %r2; ld.shared::cluster.u32 %r1, [%r2];"
    assert races(mode, WRITE + meet + remote + meet, grid=4, cluster=2)[1] == []
    (text,) = races(mode, f"{meet}{WRITE}bar.sync 0;{remote}{meet}", grid=2, cluster=2)[1]
    assert "block (0, 0, 0)" in text and "block (1, 0, 0)" in text
