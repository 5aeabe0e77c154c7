import itertools

import pytest
import simpy

from mgsim.config import compose_machine
from mgsim.errors import ConfigError
from mgsim.system.interconnect import Fabric

SWITCHED = (
    "\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n"
    "GPU0\t X \tNV18\tNV18\tNV18\tPXB\tSYS\t0-47,96-143\t0\t\tN/A\n"
    "GPU1\tNV18\t X \tNV18\tNV18\tPXB\tSYS\t0-47,96-143\t0\t\tN/A\n"
    "GPU2\tNV18\tNV18\t X \tNV18\tSYS\tPIX\t48-95,144-191\t1\t\tN/A\n"
    "GPU3\tNV18\tNV18\tNV18\t X \tSYS\tNODE\t48-95,144-191\t1\t\tN/A\n"
    "NIC0\tPXB\tPXB\tSYS\tSYS\t X \tSYS\t\t\t\t\n"
    "NIC1\tSYS\tSYS\tPIX\tNODE\tSYS\t X \t\t\t\t\n"
    "\nLegend:\n\n  X    = Self\n  NV#  = NVLinks\n\nNIC Legend:\n\n  NIC0: mlx5_0\n  NIC1: mlx5_1\n"
)


@pytest.fixture
def read(tmp_path):
    def read(text, num_gpus=4, gpu="h100"):
        (tmp_path / "topo.txt").write_bytes(text.encode())
        config = compose_machine([f"num_gpus={num_gpus}", f"gpu={gpu}"])
        config.topology.file = str(tmp_path / "topo.txt")
        return Fabric(simpy.Environment(), config)

    return read


def test_switches_and_cpus_are_inferred(read):
    fabric = read(SWITCHED)
    assert fabric.path(0, 3) == ["gpu0", "nvswitch0", "gpu3"]
    assert fabric.graph.edges["gpu0", "nvswitch0"]["bandwidth_gb_s"] == pytest.approx(378)
    assert [fabric.path(-1, gpu)[:-1] for gpu in range(4)] == [
        ["cpu0", "bridge0"],
        ["cpu0", "bridge0"],
        ["cpu1", "pcie2"],
        ["cpu1"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SWITCHED.replace("\n", "\r\n") + "\0",
        SWITCHED.expandtabs(),
        SWITCHED.replace("\x1b", ""),
        SWITCHED.lower(),
        "$ nvidia-smi topo -m\n" + SWITCHED.replace("\n", "\n\n"),
        SWITCHED.replace("NIC", "mlx5_"),
        SWITCHED[: SWITCHED.index("\nNIC0")],
    ],
    ids=["windows", "spaces", "pasted codes", "lower case", "prompt", "old adapter names", "cut short"],
)
def test_the_way_the_output_was_saved_does_not_matter(read, text):
    assert set(read(text).graph.edges) == set(read(SWITCHED).graph.edges)


def test_a_cube_meshs_matrix_gives_the_links_of_dgx1(read):
    shipped = Fabric(simpy.Environment(), compose_machine(["num_gpus=8", "gpu=v100", "topology=dgx1"]))

    def cell(a, b):
        edge = shipped.graph.get_edge_data(f"gpu{a}", f"gpu{b}")
        return " X " if a == b else f"NV{round(edge['bandwidth_gb_s'] / 24.2)}" if edge else "SYS"

    rows = ["\t".join([f"GPU{a}", *(cell(a, b) for b in range(8)), "0-19" if a < 4 else "20-39"]) for a in range(8)]
    fabric = read("\n".join(["".join(f"\tGPU{a}" for a in range(8)) + "\tCPU Affinity", *rows]), 8, "v100")
    for pair in itertools.permutations(range(8), 2):
        assert fabric.route(*pair).rate == shipped.route(*pair).rate
        assert fabric.can_access_peer(*pair) == shipped.can_access_peer(*pair)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("GPU1\tNV18", "GPU1\tFAST", "topo.txt:3: GPU1 to GPU0 is 'FAST'"),
        ("GPU1\tNV18", "GPU1\tNV12", "topo.txt:3: GPU1 to GPU0 is NV12, but GPU0 to GPU1 is NV18"),
        ("\nGPU2", "\nGPU7", "topo.txt:4: expected the row of GPU2"),
        ("\tSYS\tNODE\t48-95,144-191\t1\t\tN/A", "", "topo.txt:5: GPU3 has 4 entries for 6 columns"),
        (SWITCHED, "No devices were found", "topo.txt:1: no line of column names"),
    ],
    ids=["unknown entry", "asymmetric", "missing row", "short row", "no matrix"],
)
def test_a_damaged_matrix_is_refused_by_line(read, old, new, message):
    with pytest.raises(ConfigError, match=message):
        read(SWITCHED.replace(old, new, 1))


def test_a_matrix_has_no_more_gpus_than_it_shows(read):
    with pytest.raises(ConfigError, match="num_gpus is 5, but topology topo has 4 GPUs"):
        read(SWITCHED, 5)
