"""A training job's times are those that arithmetic gives."""
import pytest

from harness import ROOT
from harness.scenario import run, star, table, workload
from system.graphs import (BOTH_WAYS, FAST, MIB, ONE_WAY, SCHEMES, bytes_by_pair, figures, play, play_live, rail,
                           refusal, slices)

pytestmark = pytest.mark.patient

PARTS = ["compute_us", "exposed_tp_us", "exposed_pp_us", "exposed_dp_us", "exposed_ep_us", "bubble_us"]
EVERY_KIND = workload("training", tp=2, pp=2, dp=4, ep=2, layers=4, micro_batches=3, iterations=2,
                      activation_size="128KiB", gradient_size="512KiB", forward_time="20us", optimizer_time="7us")
# Each of 48 passes of a copy has 4 layers and a hand-over. A layer has two Allreduces of twice the activations, and
# Alltoalls in which 2 GPUs send a quarter of them twice. Each iteration also has 4 Allreduces of 6 times the gradients.
ITS_BYTES = 48 * (4 * (2 * 2 + 1) + 1) * 128 * 1024 + 2 * 4 * 6 * 512 * 1024


def train(lab, fabric, **keys):
    return figures(play(lab, fabric | workload("training", **keys)))


@pytest.mark.parametrize("pp, micro_batches", [(2, 1), (4, 8), (8, 3), (4, 32)])
def test_the_bubble(lab, pp, micro_batches):
    found = train(lab, star(pp), pp=pp, micro_batches=micro_batches, activation_size=1000, forward_time="1ms")
    assert found["compute_us"] == pytest.approx(micro_batches * 4 * 3000)
    assert found["bubble_us"] / found["compute_us"] == pytest.approx((pp - 1) / micro_batches, rel=0.01)
    assert found["iteration_us"] == pytest.approx((micro_batches + pp - 1) * 4 * 3000, rel=0.001)


def test_the_stages_keep_to_1f1b(lab):
    result = play(lab, star(3) | workload("training", pp=3, layers=3, micro_batches=4, activation_size=1000))
    orders = ["".join(each["name"][0] for each in stage if each["cat"] == "compute")[::2]
              for stage in slices(result).values()]
    assert orders == ["fffbfbbb", "ffbfbfbb", "fbfbfbfb"]


def test_the_pipeline_has_traffic(lab):
    result = play(lab, star(2) | workload("training", pp=2, micro_batches=1, activation_size="8MiB"))
    assert bytes_by_pair(result) == {(0, 1): 8 * MIB, (1, 0): 8 * MIB}
    assert figures(result)["exposed_pp_us"] == pytest.approx(8 * MIB / ONE_WAY, rel=0.01)


def test_tensor_parallelism_is_four_allreduces_a_layer(lab):
    found = train(lab, rail(1, 4, nvlink_rate="800Gbps"), tp=4, layers=3, micro_batches=2, activation_size="16MiB")
    assert found["exposed_tp_us"] == pytest.approx(3 * 2 * 4 * 1.5 * 16 * MIB / 1e5, rel=0.01)
    assert found["nvlink_bytes"] == found["bytes"]


def test_expert_parallelism_is_four_alltoalls_a_layer(lab):
    found = train(lab, star(4), ep=4, layers=2, micro_batches=1, expert_size="4MiB", gradient_size=4)
    assert found["exposed_ep_us"] == pytest.approx(2 * 4 * 3 * MIB / BOTH_WAYS, rel=0.03)


def test_overlap_hides_all_gradients_but_the_last_layers(lab):
    hidden, exposed = (train(lab, star(4), layers=4, micro_batches=2, gradient_size="4MiB", forward_time="400us",
                             overlap=overlap) for overlap in (True, False))
    one_layer = 1.5 * 4 * MIB / BOTH_WAYS
    assert [hidden["exposed_dp_us"], exposed["exposed_dp_us"]] == pytest.approx([one_layer, 4 * one_layer], rel=0.03)
    assert hidden["bytes"] == exposed["bytes"] == 4 * 6 * 4 * MIB


def test_the_parts_add_up_and_the_timeline_agrees(lab):
    result = play(lab, rail(8, 2) | EVERY_KIND)
    found = figures(result)
    assert min(found[part] for part in PARTS) > 0
    assert sum(found[part] for part in PARTS) == pytest.approx(found["iteration_us"], rel=1e-6)
    assert sum(found["each_iteration_us"]) == pytest.approx(2 * found["iteration_us"])
    assert found["compute_us"] == pytest.approx(2 * 3 * 60 + 7)
    assert f"an iteration takes {found['iteration_us']:.1f} us" in result.process.stdout

    ranks = slices(result)
    assert sorted(ranks) == list(range(16))
    for part, category in zip(PARTS, ["compute", "tensor parallel", "pipeline parallel", "data parallel",
                                      "expert parallel", "bubble"]):
        drawn = sum(each["dur"] for rank in ranks.values() for each in rank
                    if each["cat"] == category and each["name"] != "reduce gradients")
        assert drawn / 16 / 2 == pytest.approx(found[part], abs=0.05)


def test_ranks_go_where_they_are_put(lab):
    result = play(lab, star(8) | workload("training", tp=2, pp=2, hosts=[7, 5, 3, 0], activation_size=1000))
    assert {frozenset(pair) for pair in bytes_by_pair(result)} == set(map(frozenset, [(7, 5), (3, 0), (7, 3), (5, 0)]))


@pytest.mark.parametrize("settings", [*SCHEMES.values(), *({"workload.w.algorithm": each}
                                                           for each in ("tree", "halving-doubling"))],
                         ids=[*SCHEMES, "tree", "halving-doubling"])
def test_a_verified_job_outlives_a_link(lab, settings):
    cut = table("fault.cut", kind="down", from_="leaf0", to="spine0", at="300us")
    fabric = rail(8, 2, servers_per_leaf=1, spines=2) | {"payload": "verified", "topology.reconvergence": "100us"}
    found = figures(play(lab, fabric | EVERY_KIND | cut | settings))
    assert (found["bytes"], found["corrupt_bytes"]) == (ITS_BYTES, 0)


def test_a_job_that_loses_a_gpu_ends_and_says_who_waited(lab):
    cut = table("fault.cut", kind="down", from_="host5", to="leaf1", at="300us")
    found = figures(play(lab, rail(8, 2) | EVERY_KIND | cut, status=1))
    assert found["failed"] > 0 and found["iteration_us"] is None
    assert any("waits at" in error for error in found["errors"])


@pytest.mark.lcores
def test_two_threads_give_the_same_bytes(lab):
    scenario = FAST | rail(8, 2, servers_per_leaf=2) | EVERY_KIND
    scenario |= workload("allreduce", "next", size="1MB", algorithm="tree", after=["w"])
    one, two = ({file: (run(lab, scenario, "--threads", threads).folder / file).read_bytes()
                 for file in ("summary.json", "flows.csv", "timeline.json")} for threads in "12")
    assert one == two


def test_a_job_runs_live(lab):
    result = play_live(lab, rail(8, 2, rate="1Gbps") | EVERY_KIND)
    found = figures(result)
    assert (found["bytes"], found["corrupt_bytes"]) == (ITS_BYTES, 0)
    assert sum(found[part] for part in PARTS) == pytest.approx(found["iteration_us"], rel=0.01)
    assert len(slices(result)) == 16


@pytest.mark.parametrize("keys, cause", [
    ({"tp": 4, "pp": 2}, "it has 8 ranks, which need a host each, and the fabric has 6"),
    ({"ep": 4}, "it must divide dp, which is 6"),
    ({"pp": 3, "layers": 2}, "each of the 3 stages needs a layer"),
    ({"algorithm": "halving-doubling"}, "needs a power of two"),
    ({"layers": 4096, "micro_batches": 4096}, "it is too long")])
def test_a_job_that_does_not_fit_is_refused(lab, keys, cause):
    assert cause in refusal(lab, star(6) | workload("training", **keys))


def test_the_shipped_scenario_runs_with_less_data(lab):
    smaller = [word for key in ("activation_size=8KiB", "gradient_size=64KiB", "micro_batches=2", "layers=4")
               for word in ("--set", f"workload.job.{key}")]
    result = run(lab, ROOT / "configs/scenarios/training.toml", "--threads", "1", *smaller)
    assert figures(result, "job")["iteration_us"] > 0 and len(slices(result)) == 256
