"""GOAL, Chakra, htsim's matrices and AICB's workloads take the times that their meanings give."""
import gzip
import tarfile
from math import ceil

import pytest

from harness.scenario import ULTRA_ETHERNET, star, table, workload
from system import chakra
from system.chakra import COLLECTIVE, COMPUTE, RECEIVE, SEND, node
from system.graphs import BOTH_WAYS, MIB, bytes_by_pair, column, figures, play, play_live, rail, refusal, slices

pytestmark = pytest.mark.patient

# Until 1,000 bytes with an immediate have crossed a star, and until their ACK is back.
ARRIVAL = 2 + 2 * 1102 / 12_500
ROUND_TRIP = ARRIVAL + 2 + 2 * 86 / 12_500

GOAL = """\
num_ranks 2
rank 0 {
a: calc 10000
b: calc 20000          // after a, on the same cpu
c: calc 5000 cpu 1     /* beside them */
d: send 1000b to 1 tag 7
e: send 1000b to 1 tag 8
f: recv 1000b from 1
d requires b
e requires c
}
rank 1 {
x: recv 1000b from 0 tag 7
y: calc 40000
z: send 1000b to 0
w: recv 1000b from 0 tag 8
y requires x
z irequires y
}
"""

MATRIX = """\
Nodes 4
Connections 6
Triggers 3
0->1 id 1 start 10 size 1000 send_done_trigger 1
1->2 id 2 trigger 1 size 1000 recv_done_trigger 2
2->3 id 3 start 50.5 size 1000 send_done_trigger 2
3->0 id 4 trigger 2 size 1000 send_done_trigger 3
3->1 id 5 trigger 3 size 1000 send_done_trigger 3
3->2 id 6 trigger 3 size 1000
trigger id 1 oneshot
trigger id 2 barrier count 2
trigger id 3 multishot
"""

AICB = f"""\
HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2 ep: 1 pp: 1 vpp: 1 ga: 1 all_gpus: 4 checkpoints: 0
2
first -1 100000 ALLREDUCE {4 * MIB} 200000 NONE 0 300000 ALLREDUCE {2 * MIB} 50000
second -1 100000 NONE 0 200000 ALLGATHER {8 * MIB} 300000 ALLREDUCE {MIB} 50000
"""

TEXTS = {"goal": GOAL, "htsim": MATRIX, "aicb": AICB}


def text_trace(lab, form, text, hosts=4, **keys):
    lab.write("t.txt", text)
    return star(hosts) | workload("trace", format=form, file="t.txt", **keys)


def chakra_trace(lab, *ranks, **keys):
    for rank, nodes in enumerate(ranks):
        (lab.folder / f"t.{rank}.et").write_bytes(chakra.trace(*nodes))
    return star(4) | workload("trace", format="chakra", file="t", **keys)


def goal(*ranks):
    return f"num_ranks {len(ranks)}\n" + "".join(f"rank {n} {{\n{lines}\n}}\n" for n, lines in enumerate(ranks))


def test_goal(lab):
    result = play(lab, text_trace(lab, "goal", GOAL, hosts=2) | {"payload": "verified"})
    assert column(result, "start_us") == pytest.approx([5, 30, 30 + ARRIVAL], abs=0.02)
    assert figures(result)["completion_us"] == pytest.approx(70 + ARRIVAL, abs=0.02)
    assert (figures(result)["bytes"], figures(result)["corrupt_bytes"]) == (3000, 0)
    assert {each["name"]: (each["ts"], each["dur"]) for each in slices(result)[0] if each["cat"] == "compute"} == {
        "a": (0, 10), "b": (10, 20), "c": (0, 5)}


@pytest.mark.parametrize("size, waits", [(65535, False), (65536, True)])
def test_only_a_large_send_waits_for_the_fabric(lab, size, waits):
    text = goal(f"a: send {size}b to 1\nb: calc 100000\nb requires a", f"recv {size}b from 0")
    result = play(lab, text_trace(lab, "goal", text))
    assert figures(result)["completion_us"] == pytest.approx(100 + waits * column(result, "fct_us")[0])


def test_a_wildcard_takes_the_first_to_come(lab):
    text = goal("a: recv 1b from -1 tag -1\nb: calc 100000\nc: recv 1b from 1 tag 4\nb requires a\nc requires b",
                "a: calc 50000\nb: send 1000b to 0 tag 4\nb requires a", "send 1000b to 0 tag 9")
    assert figures(play(lab, text_trace(lab, "goal", text)))["completion_us"] == pytest.approx(100 + ARRIVAL)


def test_ranks_go_where_they_are_put(lab):
    lab.write("t.txt", GOAL)
    scenario = rail(2, 2) | workload("trace", format="goal", file="t.txt", hosts=[3, 2])
    result = play(lab, scenario)
    assert (bytes_by_pair(result), figures(result)["nvlink_bytes"]) == ({(3, 2): 2000, (2, 3): 1000}, 3000)


def waiting_for(first, second):
    return goal(*(f"in: recv 8b from {source}\nout: send 8b to {to}\nout requires in"
                  for source, to in ((first, 1), (second, 0))))


@pytest.mark.parametrize("text, cause", [
    (waiting_for(1, 0), 'rank 0 waits at "in" for a message from rank 1; rank 1 waits at "in" for a message from'),
    (goal("send 8b to 1 tag 1", "x: recv 8b from 0 tag 2"),
     'rank 1 waits at "x" for a message from rank 0, which ends without sending it')], ids=["circle", "tag"])
def test_a_deadlock_is_refused(lab, text, cause):
    assert f"it could never end: {cause}" in refusal(lab, text_trace(lab, "goal", text))


@pytest.mark.parametrize("player, most_us", [(play, 100), (play_live, 2e6)], ids=["virtual", "live"])
def test_a_deadlock_of_wildcards_ends_at_once(lab, player, most_us):
    result = player(lab, text_trace(lab, "goal", waiting_for(-1, -1), hosts=2), status=1)
    assert 'rank 0 waits at "in" for a message from any rank' in figures(result)["errors"][0]
    assert result.summary["elapsed_us"] < most_us


def test_a_deadlock_of_wildcards_does_not_wait_for_other_workloads(lab):
    scenario = (text_trace(lab, "goal", waiting_for(-1, -1), hosts=2)
                | table("workload.long", kind="incast", to=0, size="50MB"))
    result = play(lab, scenario, "--duration", "200us", status=1)
    assert "and nothing could make progress" in figures(result)["errors"][0]
    assert figures(result, "long")["errors"] == []


def test_a_matrix_and_its_triggers(lab):
    result = play(lab, text_trace(lab, "htsim", MATRIX))
    # A trigger reaches another host at the next whole microsecond, and its own at once.
    assert column(result, "start_us") == pytest.approx(
        [10, ceil(10 + ROUND_TRIP), 50.5, *(ceil(50.5 + ROUND_TRIP) + n * ROUND_TRIP for n in range(3))], abs=0.01)
    assert list(bytes_by_pair(result)) == [(0, 1), (1, 2), (2, 3), (3, 0), (3, 1), (3, 2)]


def test_a_lone_flow_of_a_matrix_takes_its_ideal_time(lab):
    result = play(lab, text_trace(lab, "htsim", "Nodes 2\n0->1 start 0 size 1000\n"))
    assert column(result, "fct_us") == column(result, "ideal_us")


def test_a_matrix_in_picoseconds_with_a_trigger_on_arrival(lab):
    text = "Nodes 3\n0->1 start 7000000 size 1000 recv_done_trigger 1\n2->0 trigger 1 size 1\ntrigger id 1 oneshot\n"
    assert column(play(lab, text_trace(lab, "htsim", text, time_unit="ps")), "start_us") == pytest.approx(
        [7, ceil(7 + ARRIVAL)])


@pytest.mark.parametrize("iterations", [1, 2])
def test_aicb(lab, iterations):
    result = play(lab, text_trace(lab, "aicb", AICB, iterations=iterations))
    assert bytes_by_pair(result) == {(rank, rank ^ bit): iterations * size * MIB
                                     for rank in range(4) for bit, size in ((1, 8), (2, 3))}
    # The second row's gradients are hidden. The first row's are not, nor is its update.
    assert figures(result)["completion_us"] == pytest.approx(iterations * (1250 + 10 * MIB / BOTH_WAYS), rel=0.01)
    assert len(slices(result)) == 4


def test_aicb_has_groups_of_experts(lab):
    text = "HYBRID model_parallel_NPU_group: 2 ep: 2\n1\nmoe -1 1 ALLTOALL_EP 8000 1 NONE 0 1 ALLREDUCE_DP_EP 500 1\n"
    assert bytes_by_pair(play(lab, text_trace(lab, "aicb", text, hosts=8))) == {
        (rank, rank ^ bit): size for rank in range(8) for bit, size in ((2, 4000), (4, 500))}


def test_aicbs_tree_is_that_of_an_allreduce(lab):
    text = f"HYBRID model_parallel_NPU_group: 8\n1\nrow -1 0 ALLREDUCE {8 * MIB} 0 NONE 0 0 NONE 0 0\n"
    alone = figures(play(lab, star(8) | workload("allreduce", size="8MiB", algorithm="tree")))["completion_us"]
    replayed = figures(play(lab, text_trace(lab, "aicb", text, hosts=8, algorithm="tree")))["completion_us"]
    assert replayed == pytest.approx(alone, rel=0.01)


def test_chakra_has_a_cpu_a_gpu_and_messages(lab):
    sender = [node(0, COMPUTE, us=10), node(1, COMPUTE, us=20), node(2, COMPUTE, us=25, is_cpu_op=True),
              node(3, SEND, [1, 2], comm_dst=1, comm_size=1000, comm_tag=5)]
    receiver = [node(0, COMPUTE, [1], us=40), node(1, RECEIVE, comm_size=1000, comm_tag=5)]
    result = play(lab, chakra_trace(lab, sender, receiver))
    assert column(result, "start_us") == [30]
    assert figures(result)["completion_us"] == pytest.approx(70 + ARRIVAL)
    assert sorted(slices(result)) == [0, 1]


@pytest.mark.parametrize("kind, in_all, on_the_busiest_link", [
    (chakra.ALLREDUCE, 6, 1.5), (chakra.ALLGATHER, 12, 3), (chakra.REDUCE_SCATTER, 3, 0.75), (chakra.ALLTOALL, 3, 0.75),
    (chakra.BROADCAST, 3, 1), (chakra.REDUCE, 3, 1), (chakra.SCATTER, 0.75, 0.75), (chakra.GATHER, 3, 3)])
def test_chakras_collectives(lab, kind, in_all, on_the_busiest_link):
    size = 8 * MIB
    scenario = chakra_trace(lab, *[[node(0, COLLECTIVE, comm_type=kind, comm_size=size)]] * 4, chunk="64KiB")
    found = figures(play(lab, scenario | {"switch.ecn.enabled": False}))
    assert found["bytes"] == in_all * size
    assert found["completion_us"] == pytest.approx(on_the_busiest_link * size / BOTH_WAYS, rel=0.03)


def test_a_barrier_waits_for_the_last(lab):
    ranks = [[node(0, COMPUTE, us=before), node(1, COLLECTIVE, [0], comm_type=chakra.BARRIER),
              node(2, COMPUTE, [1], us=after)] for before, after in ((1, 100), (200, 1))]
    assert 300 < figures(play(lab, chakra_trace(lab, *ranks) | {"payload": "verified"}))["completion_us"] < 310


@pytest.mark.parametrize("has_file", [True, False], ids=["groups_file", "metadata"])
def test_process_groups(lab, has_file):
    listed = '[[{"pg_name": "even", "ranks": [0, 2]}, {"pg_name": "odd", "ranks": [1, 3]}]]'
    ranks = [[node(0, chakra.METADATA, inputs="" if has_file else listed),
              node(1, COLLECTIVE, comm_type=chakra.ALLREDUCE, comm_size=5000, pg_name=name)]
             for name in ("even", "odd") * 2]
    keys = {"groups_file": str(lab.write("g.json", '{"even": [0, 2], "odd": [1, 3]}'))} if has_file else {}
    assert bytes_by_pair(play(lab, chakra_trace(lab, *ranks, **keys))) == {(rank, rank ^ 2): 5000 for rank in range(4)}


def test_ranks_that_disagree_on_a_collective_do_not_hang(lab):
    scenario = chakra_trace(lab, *([node(0, COLLECTIVE, comm_type=0, comm_size=size)] for size in (1000, 8 * MIB)))
    result = play(lab, scenario, status=1)
    assert 'rank 1 waits at "n0"' in figures(result)["errors"][0]


def test_chakra_says_what_it_passes_over(lab):
    nodes = [node(1, COMPUTE, [77], us=5), node(2, COLLECTIVE, [1], us=6), node(3, SEND, [2], us=7, comm_dst=9)]
    result = play(lab, chakra_trace(lab, nodes))
    assert figures(result)["completion_us"] == 18
    for words in ("not in their file", "no `comm_type`", "ranks that have no file"):
        assert words in result.process.stderr


@pytest.mark.parametrize("form", [*TEXTS, "chakra"])
def test_gzip_and_the_live_clock(lab, form):
    if form == "chakra":
        scenario = chakra_trace(lab, *[[node(0, COLLECTIVE, comm_type=0, comm_size=9000)]] * 2)
    else:
        scenario = text_trace(lab, form, TEXTS[form].replace(str(8 * MIB), "9000").replace(str(4 * MIB), "9000"))
    plain = play(lab, scenario)
    rows, sent = plain.rows("flows.csv"), bytes_by_pair(plain)
    for file in list(lab.folder.glob("t.*")):
        file.write_bytes(gzip.compress(file.read_bytes()))
    assert play(lab, scenario).rows("flows.csv") == rows
    assert bytes_by_pair(play_live(lab, scenario | {"topology.rate": "1Gbps"})) == sent
    file.write_bytes(file.read_bytes()[:-12])
    assert f"{file.name}: its gzip stream is damaged, or ends too soon" in refusal(lab, scenario)


@pytest.mark.parametrize("form, old, new, cause", [
    ("goal", "num_ranks 2", "num_ranks 70000", "t.txt:1:"),
    ("goal", "to 1 tag 7", "to 2 tag 7", "t.txt:6: there is no rank 2"),
    ("goal", "d: send 1000b", "d: send 1kb", "t.txt:6: the size must be bytes"),
    ("goal", "d requires b", "d requires q", 't.txt:9: this rank has no label "q"'),
    ("goal", "e requires c", "b requires d", "t.txt:2: in rank 0"),
    ("goal", "them */", "them", "t.txt:5: this comment has no end"),
    ("goal", "y\n}", "y", "t.txt:12: rank 1 has no closing brace"),
    ("goal", "num_ranks 2", "num_ranks 5", "it has 5 ranks, which need a host each, and the fabric has 4"),
    ("htsim", "Connections 6", "Connections 7", "t.txt:2: it counts 7 connections, but 6 follow"),
    ("htsim", "2->3", "2->4", 't.txt:6: there is no node "4"'),
    ("htsim", "trigger id 1 oneshot", "", "t.txt:4: no line defines trigger 1"),
    ("htsim", "count 2", "count 3", "t.txt:11: trigger 2 has to be fired 3 times"),
    ("htsim", "start 10", "trigger 1", "it could never end: rank 0 waits at"),
    ("aicb", "\n2\n", "\n3\n", "t.txt:2: it counts 3 rows, but 2 follow"),
    ("aicb", "second -1 100000", "second -1 soon", "t.txt:4:"),
    ("aicb", "second -1", "second", "t.txt:4:")])
def test_a_bad_file_gets_its_place_and_cause(lab, form, old, new, cause):
    assert cause in refusal(lab, text_trace(lab, form, TEXTS[form].replace(old, new)))


@pytest.mark.parametrize("nodes, cause", [
    ([node(1, COMPUTE), node(1, COMPUTE)], 'node 1 "n1": an earlier node has the same id'),
    ([node(1, COMPUTE, [1])], 'node "n1" waits for itself'),
    ([node(1, COLLECTIVE, comm_type=0, pg_name="5")], 'node 1 "n1": nothing says who is in its group "5"'),
    ([node(1, COLLECTIVE, comm_type=12)], 'node 1 "n1": there is no comm_type 12'),
    ([node(1, COMPUTE)[:-1]], "byte 8: this is cut short")], ids=["id", "circle", "group", "type", "cut"])
def test_a_bad_chakra_file_gets_its_place_and_cause(lab, nodes, cause):
    assert f"t.0.et: {cause}" in refusal(lab, chakra_trace(lab, nodes))


def test_ranks_must_agree_on_each_collective(lab):
    ranks = [[node(0, COLLECTIVE, comm_type=kind, comm_size=9000)]
             for kind in (chakra.ALLGATHER, chakra.REDUCE_SCATTER)]
    assert "another kind of collective" in refusal(lab, chakra_trace(lab, *ranks))


def test_a_missing_rank_is_noticed(lab):
    scenario = chakra_trace(lab, [], [], [])
    (lab.folder / "t.1.et").unlink()
    assert "t.1.et: it is missing" in refusal(lab, scenario)


def sample(test_data, form, name, **keys):
    return workload("trace", format=form, file=str(test_data / "traces" / name), **keys)


@pytest.mark.parametrize("form, name, total", [
    ("goal", "goal/schedule.goal", 7 * 8), ("goal", "goal/goal_features.goal", 101_032),
    ("chakra", "chakra/all_reduce_4npus_1MB/all_reduce", 6 * MIB),
    ("chakra", "chakra/all_gather_4npus_1MB/all_gather.0.et", 12 * MIB),
    ("chakra", "chakra/custom_ring_allreduce_8npus_1MB/custom_allreduce", 14 * MIB),
    ("htsim", "htsim-cm/test_cr_1f10m1p.cm", 40_860), ("aicb", "simai-workload/microAllReduce.txt", 14 * 80 * MIB)])
def test_the_small_samples_run(lab, test_data, form, name, total):
    assert figures(play(lab, rail(2, 8) | sample(test_data, form, name)))["bytes"] == total


@pytest.mark.parametrize("form, folder, fabric", [("htsim", "htsim-cm", table("topology", kind="fat-tree", k=16)),
                                                  ("aicb", "simai-workload", rail(2, 8))], ids=["htsim", "aicb"])
def test_the_large_samples_begin(lab, test_data, form, folder, fabric):
    for file in (test_data / "traces" / folder).iterdir():
        assert figures(play(lab, fabric | sample(test_data, form, file), "--duration", "5us"))["messages"] > 0


def test_the_pytorch_sample_says_what_it_passes_over(lab, test_data):
    with tarfile.open(test_data / "traces/chakra/feeder_tests_trace.tar.gz") as archive:
        (lab.folder / "t.0.et").write_bytes(archive.extractfile("tests/data/chakra.0.et").read())
    result = play(lab, star(2) | workload("trace", format="chakra", file="t"))
    for words in ("1 rank, 3664 nodes", "1277 dependencies name nodes that are not in their file",
                  "14 collective nodes have no `comm_type`", "7 collectives have no other rank"):
        assert words in result.process.stderr
    assert figures(result)["completion_us"] > 0 and len(slices(result)[0]) > 1000


@pytest.mark.parametrize("entropy, theirs", [("reps", 2846.9), ("oblivious", 3220.2)])
def test_the_serial_alltoall_ends_when_it_does_in_htsim(lab, test_data, entropy, theirs):
    scenario = table("topology", kind="fat-tree", k=4) | ULTRA_ETHERNET | {"rnic.entropy": entropy}
    found = figures(play(lab, scenario | sample(test_data, "htsim", "htsim-cm/alltoall_serial_16n.cm")))
    print(found["completion_us"])
    assert found["bytes"] == 240 * 2_000_000
    assert found["completion_us"] == pytest.approx(theirs, rel=0.1)
