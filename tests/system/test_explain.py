"""`spindrift explain` finds the one cause that each case has planted."""
import json

import pytest

from harness import SPINDRIFT
from harness.scenario import leaf_spine, run, star, table, workload
from system.graphs import SCHEMES, rail

pytestmark = pytest.mark.patient

MB = 1_000_000
# What a packet of 1,024 bytes, and a megabyte of them, take on a link of 100 Gb/s.
PACKET_US = 1106 / 12_500
MB_US = MB / 1024 * PACKET_US
NO_CONTROL = {"rnic.congestion_control": "none"}
NO_PAUSES = {"switch.pfc.enabled": False, "switch.buffer": "1GB", "rnic.window": 0}


def flows(lab, *rows, name="w", **keys):
    lab.write(f"{name}.csv", "src,dst,bytes,start_us\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return workload("flows", name, file=f"{name}.csv", **keys)


def ask(lab, result, *flags, status=0):
    return lab.run(SPINDRIFT, "explain", result.folder, *flags, status=status)


def story_of(lab, result, flow=None):
    story = json.loads(ask(lab, result, "--json", *(("--flow", str(flow)) if flow else ())).stdout)
    row = result.rows("flows.csv")[story["flow"] - 1]
    assert (story["status"], story["ideal_us"]) == (row["status"], pytest.approx(float(row["ideal_us"])))
    if row["fct_us"]:
        assert story["fct_us"] == story["lasted_us"] == pytest.approx(float(row["fct_us"]))
        assert sum(story["causes_us"].values()) == pytest.approx(story["fct_us"] - story["ideal_us"], abs=1e-3)
    else:
        assert story["fct_us"] is None and sum(story["causes_us"].values()) <= story["lasted_us"] + 1e-3
    assert min(story["causes_us"].values()) >= 0
    return story


def explain(lab, scenario, flow=None):
    return story_of(lab, run(lab, {"payload": "elided"} | scenario), flow)


def share(story, cause):
    return story["causes_us"][cause] / (story["lasted_us"] - story["ideal_us"])


def rivals(story):
    return {(each["port"], each["src"], *each["flows"]) for each in story["competitors"]}


def test_a_lone_flow_loses_nothing(lab):
    result = run(lab, leaf_spine(2, 1, 1) | flows(lab, (0, 1, 100_000, 0)))
    story = story_of(lab, result)
    assert story["paths"] == [["host0", "leaf0", "spine0", "leaf1", "host1"]] and story["path_packets"] == [98]
    assert (story["delays"], story["worst_port"], story["competitors"]) == ([], None, [])
    assert "it lost no time" in ask(lab, result).stdout


def test_a_queue(lab):
    story = explain(lab, star(4) | NO_CONTROL | NO_PAUSES | flows(lab, *((host, 0, MB, 0) for host in (1, 2, 3))), 3)
    assert story["causes_us"]["queued"] == pytest.approx(2 * MB_US, rel=0.005) and share(story, "queued") > 0.999
    assert story["worst_port"] == "leaf0:host0"
    assert rivals(story) == {("leaf0:host0", "host1", 1), ("leaf0:host0", "host2", 2)}
    assert [each["bytes"] for each in story["competitors"]] == [MB, MB]


def test_a_queue_behind_a_fixed_window(lab):
    story = explain(lab, star(4) | NO_CONTROL | NO_PAUSES | {"rnic.window": 64}
                    | flows(lab, *((host, 0, MB, 0) for host in (1, 2, 3))))
    assert share(story, "queued") > 0.95 and story["worst_port"] == "leaf0:host0"


def test_a_victim_of_pauses_learns_which_port_started_them(lab):
    """Host 1's flow shares no busy link. It only shares the spine with one that goes to the busy host 5."""
    load = [(host, 5, 8 * MB, 0) for host in (0, 6, 7, 8)]
    story = explain(lab, leaf_spine(2, 1, 5, fabric_rate="400Gbps") | NO_CONTROL | {"rnic.window": 0}
                    | flows(lab, *load, (1, 9, 2 * MB, 500)), 5)
    assert story["worst_port"] == "leaf1:host5" and share(story, "paused") > 0.9
    assert {each["started_by"] for each in story["delays"] if each["cause"] == "paused"} == {"leaf1:host5"}
    assert {("leaf1:host5", f"host{row[0]}", flow) for flow, row in enumerate(load, 1)} <= rivals(story)


def test_a_slow_receiver_starts_the_pauses(lab):
    story = explain(lab, star(2) | NO_CONTROL | {"rnic.host_rate": "25Gbps", "rnic.window": 0}
                    | flows(lab, (0, 1, 20 * MB, 0)))
    assert story["worst_port"] == "host1:leaf0" and share(story, "paused") > 0.95


def test_a_rate_cut_names_who_marked(lab):
    story = explain(lab, star(3) | NO_PAUSES | flows(lab, (1, 0, 20 * MB, 0), (2, 0, 20 * MB, 0)))
    assert share(story, "rate_limited") > 0.95 and story["worst_port"] == "leaf0:host0"
    assert [each["port"] for each in story["marks"]] == ["leaf0:host0"] and story["cnps"] > 0


def test_a_shared_nic(lab):
    story = explain(lab, star(3) | flows(lab, (0, 1, MB, 0)) | flows(lab, (0, 2, 3 * MB, 0), name="other"), 1)
    assert story["causes_us"]["waiting_for_nic"] == pytest.approx(MB_US, rel=0.05)
    assert share(story, "waiting_for_nic") > 0.999 and story["worst_port"] == "host0:leaf0"
    assert [(each["workload"], each["flows"]) for each in story["competitors"]] == [("other", [2])]


def test_a_limit_of_the_scheduler(lab):
    story = explain(lab, star(2) | {"rnic.scheduler": "palos", "tenant.slow.rate_limit": "10Gbps"}
                    | flows(lab, (0, 1, MB, 0), tenant="slow"))
    assert share(story, "waiting_for_nic") > 0.999 and "a tenant's limit" in story["delays"][0]["text"]


def test_earlier_messages_of_a_stream(lab):
    story = explain(lab, star(2) | workload("stream", from_=0, to=1, size=10 * 1024, count=8), 6)
    assert story["causes_us"]["waiting_for_nic"] == pytest.approx(5 * (10 * PACKET_US + 16 / 12_500), rel=1e-3)
    assert story["path_packets"] == [10]
    assert [(each["port"], each["bytes"]) for each in story["competitors"]] == [("host0:leaf0", 50 * 1024)]


@pytest.mark.parametrize("recovery", ["gbn", "nic-sr", "irn", "fasr"])
@pytest.mark.parametrize("nth", [500, 977], ids=["middle", "last"])
@pytest.mark.parametrize("operation", ["write", "read"])
def test_a_loss(lab, operation, nth, recovery):
    source, sink = ("host0", "host1") if operation == "write" else ("host1", "host0")
    story = explain(lab, star(2) | NO_CONTROL | {"rnic.recovery": recovery}
                    | workload("stream", from_=0, to=1, op=operation, size=MB, count=1)
                    | table("fault.f", kind="drop", from_="leaf0", to=sink, match="data", nth=[nth]))
    assert share(story, "recovery") > 0.99 and story["paths"] == [[source, "leaf0", sink]]
    assert story["losses"] == [{"kind": "lost", "port": f"leaf0:{sink}", "packets": 1}]
    assert story["worst_port"] == f"leaf0:{sink}"


def test_a_lost_ack(lab):
    story = explain(lab, star(2) | flows(lab, (0, 1, 100, 0))
                    | table("fault.f", kind="drop", from_="leaf0", to="host0", match="ack", nth=[1]))
    assert share(story, "recovery") > 0.999 and story["timed_out_us"] > 0 and story["worst_port"] == "leaf0:host0"


def test_a_link_that_a_fault_delays(lab):
    story = explain(lab, star(2) | flows(lab, (0, 1, 100, 0))
                    | table("fault.f", kind="delay", from_="leaf0", to="host1", match="data", by="7us"))
    assert story["causes_us"]["longer_path"] == pytest.approx(7) and share(story, "longer_path") == pytest.approx(1)
    assert story["worst_port"] == "leaf0:host1"
    assert story["faulty_links"] == [{"port": "leaf0:host1", "rate_share": 1, "delay_us": 7}]


def test_a_slow_link_at_the_sender(lab):
    result = run(lab, star(2) | flows(lab, (0, 1, MB, 0))
                 | table("fault.f", kind="rate", from_="host0", to="leaf0", rate="25Gbps"))
    story = story_of(lab, result)
    assert (story["delays"][0]["cause"], story["worst_port"]) == ("longer_path", "host0:leaf0")
    assert story["delays"][0]["us"] == pytest.approx(3 * MB_US, rel=0.001)
    assert "The link from host0:leaf0 ran at 25% of its rate." in ask(lab, result).stdout


def test_an_ack_that_waits_is_called_so(lab):
    story = explain(lab, star(4) | NO_CONTROL | NO_PAUSES | flows(lab, (0, 1, 100, 50), (2, 0, MB, 0), (3, 0, MB, 0)))
    assert story["bytes"] == 100 and story["delays"][0]["text"] == "its ACK waited in the queue of leaf0:host0"


def test_the_timeout_of_a_read_is_its_requesters(lab):
    story = explain(lab, star(2) | workload("stream", from_=0, to=1, op="read", size=2048, count=1)
                    | table("fault.f", kind="drop", from_="leaf0", to="host0", match="data", nth=[2]))
    assert story["is_read"] and story["delays"][0]["text"].startswith("host0 waited for a timeout")


@pytest.mark.parametrize("payload", ["elided", "verified"])
def test_corruption(lab, payload):
    result = run(lab, leaf_spine(2, 1, 1) | {"payload": payload} | flows(lab, (0, 1, MB, 0))
                 | table("fault.f", kind="corrupt", from_="leaf0", to="spine0", match="data", probability=0.005))
    story = story_of(lab, result)
    assert share(story, "recovery") > 0.99 and story["worst_port"] == "leaf0:spine0"
    assert story["losses"] == [{"kind": "corrupted", "port": "leaf0:spine0",
                                "packets": result.summary["rnic"]["icrc_errors"]}]


def test_a_full_buffer_is_blamed_on_the_port_that_filled_it(lab):
    result = run(lab, star(4) | NO_CONTROL | {"switch.pfc.enabled": False, "switch.buffer": "200KB"}
                 | flows(lab, *((host, 0, MB, 0) for host in (1, 2, 3))))
    stories = [story_of(lab, result, flow) for flow in (1, 2, 3)]
    losses = [loss for story in stories for loss in story["losses"]]
    assert {(loss["kind"], loss["port"]) for loss in losses} == {("buffer_full", "leaf0:host0")}
    assert sum(loss["packets"] for loss in losses) == result.summary["switch"]["drops"]["buffer_full"]
    assert {story["worst_port"] for story in stories} == {"leaf0:host0"}


UNEVEN = leaf_spine(2, 2, 1) | table("topology.link.long", from_="leaf0", to="spine0", delay="4us")


@pytest.mark.parametrize("recovery", ["gbn", "nic-sr"])
def test_reordering_is_no_loss_and_has_no_port(lab, recovery):
    result = run(lab, UNEVEN | {"switch.load_balancer": "random", "rnic.recovery": recovery}
                 | flows(lab, (0, 1, MB // 10, 0)))
    story = story_of(lab, result)
    assert (story["losses"], story["worst_port"], story["competitors"]) == ([], None, [])
    assert "arrived out of order" in ask(lab, result).stdout


def test_a_nak_that_themis_blocks_is_no_loss(lab):
    result = run(lab, UNEVEN | SCHEMES["themis"] | flows(lab, (0, 1, MB, 0)))
    assert result.summary["switch"]["naks_blocked"] > 0 and story_of(lab, result)["losses"] == []


def test_the_bottleneck_is_blamed_and_not_the_first_port_to_mark(lab):
    result = run(lab, leaf_spine(4, 4, 4) | workload("incast", to=15, size="1MB"))
    assert {story_of(lab, result, flow)["worst_port"] for flow in (1, 3, 7, 14)} == {"leaf3:host15"}


def test_a_read_waits_for_the_reads_before_it(lab):
    story = explain(lab, star(2) | workload("stream", from_=0, to=1, op="read", size=MB, count=40))
    assert share(story, "waiting_for_nic") > 0.999


EVERY_SCHEME = SCHEMES | {name: {"switch.load_balancer": name} for name in ("adaptive", "letflow", "conga", "conweave")}
EVERY_SCHEME |= {name: {"rnic.congestion_control": name} for name in ("timely", "dctcp", "swift")}


@pytest.mark.parametrize("scheme", EVERY_SCHEME)
def test_every_scheme_blames_the_port_of_an_incast(lab, scheme):
    story = explain(lab, leaf_spine(3, 4, 2) | EVERY_SCHEME[scheme]
                    | flows(lab, *((host, 0, 2 * MB, 0) for host in (1, 2, 4))))
    assert all(path[-2:] == ["leaf0", "host0"] for path in story["paths"])
    assert share(story, "longer_path") < 0.05 and "leaf0:host0" in {each["port"] for each in story["competitors"]}


def test_the_critical_path_of_an_idle_ring_has_every_step(lab):
    scenario = star(4) | workload("allreduce", size="1MiB", chunk="1MiB")
    path = explain(lab, scenario)["critical_path"]
    assert len(path["messages"]) == 6
    assert all(one["dst"] == other["src"] for one, other in zip(path["messages"], path["messages"][1:]))
    assert path["sending_us"] == pytest.approx(path["completion_us"], rel=0.01)
    assert path["computing_us"] == pytest.approx(0, abs=1e-6)


def test_the_critical_path_finds_the_link_that_slows_a_ring(lab):
    ring = star(5) | NO_CONTROL | NO_PAUSES | workload("allreduce", size="4MiB", groups=[[0, 1, 2, 3]])
    alone = explain(lab, ring)["critical_path"]["completion_us"]
    path = explain(lab, ring | flows(lab, (4, 2, 4 * MB, 0), name="other"), 1)["critical_path"]
    assert path["worst_port"] == "leaf0:host2"
    assert path["completion_us"] - alone == pytest.approx(4 * MB_US, rel=0.01)
    # The queue also holds the ring's own packets.
    assert 4 * MB_US < path["causes_us"]["queued"] < path["completion_us"] - path["sending_us"] + 1e-3


@pytest.mark.parametrize("fault, worst", [({"kind": "delay", "by": "500us"}, "host1:leaf0"),
                                          ({"kind": "rate", "rate": "25Gbps"}, "leaf0:host1")])
def test_the_critical_path_counts_no_faulty_link_as_free(lab, fault, worst):
    ring = star(4) | NO_CONTROL | NO_PAUSES | workload("allreduce", size="1MiB")
    alone = explain(lab, ring)["critical_path"]["completion_us"]
    path = explain(lab, ring | table("fault.f", from_="host1", to="leaf0", **fault))["critical_path"]
    assert path["worst_port"] == worst and path["sending_us"] == pytest.approx(alone, rel=0.02)


def test_the_critical_path_of_a_training_job_has_its_computing(lab):
    job = workload("training", tp=2, pp=2, dp=1, layers=2, micro_batches=1, forward_time="100us")
    path = explain(lab, rail(2, 2) | job)["critical_path"]
    assert path["computing_us"] == pytest.approx(600, abs=5)
    assert path["nvlink_us"] > 0 and path["sending_us"] > 0


def test_the_words_and_the_page(lab):
    scenario = star(3) | NO_CONTROL | NO_PAUSES | flows(lab, (1, 0, MB, 0), (2, 0, MB, 0))
    result = run(lab, scenario)
    text = ask(lab, result, "--flow", "2").stdout
    assert "it waited in the queue of leaf0:host0" in text and "host2 > leaf0 > host0, 977 packets" in text
    page = result.folder / "explain-2.html"
    assert page.exists()
    run(lab, scenario)
    assert not page.exists()
    page.write_text("mine")
    assert "there is no page" in ask(lab, result, "--flow", "2").stderr and page.read_text() == "mine"


def test_a_run_that_was_stopped_repeats_too(lab):
    result = run(lab, star(2) | workload("stream", from_=0, to=1, duration="1s"), "--duration", "333us")
    assert share(story_of(lab, result), "waiting_for_nic") > 0.99
    last = story_of(lab, result, len(result.rows("flows.csv")))
    assert last["start_us"] + last["lasted_us"] == pytest.approx(333)
    assert last["causes_us"]["waiting_for_nic"] == pytest.approx((last["flow"] - 1) * (64 * PACKET_US + 16 / 12_500))


@pytest.mark.parametrize("size", [100, MB, 30 * MB])
@pytest.mark.parametrize("kind", ["flows", "stream", "allreduce"])
def test_a_flow_that_failed_names_the_link_that_lost_it(lab, kind, size):
    traffic = {"flows": flows(lab, (0, 1, size, 0)), "stream": workload("stream", from_=0, to=1, size=size, count=1),
               "allreduce": workload("allreduce", size=2 * size)}[kind]
    result = run(lab, star(2) | traffic | {"payload": "elided"}
                 | table("fault.f", kind="loss", from_="leaf0", to="host1", match="data", probability=1), status=1)
    story = story_of(lab, result, 1 + [row["src"] for row in result.rows("flows.csv")].index("0"))
    assert story["worst_port"] == "leaf0:host1" and story["paths"] == []
    assert story["lasted_us"] == pytest.approx(story["causes_us"]["recovery"] + min(size / MB * MB_US, 1e4), rel=0.05)
    assert "It did not complete" in ask(lab, result, "--flow", str(story["flow"])).stdout


def test_a_flow_that_a_stop_finds_paused(lab):
    result = run(lab, star(2) | NO_CONTROL | {"rnic.host_rate": "10Gbps", "rnic.window": 0, "payload": "elided"}
                 | flows(lab, (0, 1, 100 * MB, 0)), "--duration", "20ms")
    story = story_of(lab, result)
    assert story["causes_us"]["paused"] == pytest.approx(18_000, rel=0.03) and story["worst_port"] == "host1:leaf0"


def test_a_stopped_flow_that_is_late_already_is_the_default(lab):
    result = run(lab, star(6) | flows(lab, (4, 5, 100, 0), *((host, 0, MB, 0) for host in (1, 2, 3))),
                 "--duration", "150us")
    assert story_of(lab, result)["status"] == "unfinished"


def test_a_changed_input_gets_a_message_and_no_story(lab):
    result = run(lab, star(3) | flows(lab, (1, 0, MB, 0), (2, 0, MB, 0)))
    flows(lab, (1, 0, MB, 0), (2, 0, MB, 5))
    refused = ask(lab, result, status=1)
    assert "does not repeat" in refused.stderr and refused.stdout == ""


ALGORITHMS = ["multicast", "unicast", "chain", "tree"]


def broadcast(algorithm, **keys):
    return leaf_spine(2, 1, 3) | NO_CONTROL | NO_PAUSES | workload(
        "broadcast", "all", from_=0, to=[1, 3, 4], size=MB, algorithm=algorithm, **keys)


@pytest.mark.parametrize("algorithm, waiting, hops", [("multicast", 0, 0), ("unicast", 2, 0), ("tree", 0, 1)])
def test_an_idle_broadcast_pays_only_for_its_algorithm(lab, algorithm, waiting, hops):
    causes = explain(lab, broadcast(algorithm))["causes_us"]
    assert causes["waiting_for_nic"] == pytest.approx(waiting * MB_US, abs=3)
    assert causes["longer_path"] == pytest.approx(hops * MB_US, abs=3)
    assert causes["queued"] + causes["recovery"] < 1


def test_a_chain_is_followed_through_its_relays(lab):
    story = explain(lab, broadcast("chain", count=3), 2)
    assert [node for node in story["last_way"] if "host" in node] == ["host0", "host1", "host3", "host4"]
    # The first message, and a relay's ACKs for both.
    assert story["causes_us"]["waiting_for_nic"] == pytest.approx(MB_US * (1 + 2 * 86 / 1106), rel=0.04)
    assert story["path_packets"] == [977] * 3


@pytest.mark.parametrize("payload", ["elided", "verified"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_broadcast_blames_the_queue_of_one_receiver(lab, algorithm, payload):
    story = explain(lab, broadcast(algorithm) | {"payload": payload}
                    | flows(lab, (5, 4, 9 * MB, 0), (2, 4, 9 * MB, 0), name="other"), 1)
    assert story["workload"] == "all" and story["last_way"][-2:] == ["leaf1", "host4"]
    assert story["worst_port"] == "leaf1:host4" and ("leaf1:host4", "host5", 3) in rivals(story)
    assert story["causes_us"]["longer_path"] < 1.1 * MB_US * (algorithm in ("tree", "chain")) + 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_broadcast_blames_the_link_that_lost_a_copy(lab, algorithm):
    story = explain(lab, broadcast(algorithm) | {"rnic.ack_timeout": "2ms"}
                    | table("fault.f", kind="drop", from_="leaf1", to="host3", match="data", nth=[977]))
    assert story["losses"] == [{"kind": "lost", "port": "leaf1:host3", "packets": 1}]
    assert share(story, "recovery") > 0.9 and story["worst_port"] == "leaf1:host3"


def test_a_receiver_that_left_its_group_waited_in_recovery(lab):
    result = run(lab, broadcast("multicast") | {"rnic.ack_timeout": "200us"}
                 | table("fault.f", kind="drop", from_="leaf1", to="host3", match="data", nth=list(range(977, 982))))
    assert result.summary["workloads"]["all"]["fallback"]
    story = story_of(lab, result)
    assert share(story, "recovery") > 0.9 and story["worst_port"] == "leaf1:host3"


@pytest.mark.parametrize("fallback", [False, True])
def test_a_multicast_blames_the_member_whose_link_is_down(lab, fallback):
    result = run(lab, broadcast("multicast", fallback=fallback) | {"rnic.ack_timeout": "100us"}
                 | table("fault.f", kind="down", from_="leaf1", to="host3", at="30us"), status=1)
    story = story_of(lab, result)
    assert {loss["port"] for loss in story["losses"]} == {story["worst_port"]} == {"leaf1:host3"}
    assert story["status"] == "failed" and "Its workload failed: " in ask(lab, result).stdout


@pytest.mark.parametrize("algorithm", ["multicast", "unicast"])
def test_a_message_after_a_receiver_was_lost_blames_none_of_the_others(lab, algorithm):
    result = run(lab, broadcast(algorithm, count=3, depth=1) | {"rnic.ack_timeout": "100us"}
                 | table("fault.f", kind="down", from_="leaf1", to="host3", at="30us"), status=1)
    story = story_of(lab, result, 3)
    assert (story["status"], story["worst_port"], story["last_way"]) == ("failed", None, [])
    assert not any("receive buffer" in each["text"] for each in story["delays"])


def test_a_stop_is_no_loss(lab):
    assert story_of(lab, run(lab, broadcast("multicast"), "--duration", "60us"))["losses"] == []


def test_a_chain_blames_a_loss_that_left_a_relay_behind(lab):
    idle = explain(lab, broadcast("chain"))
    story = explain(lab, broadcast("chain") | table("fault.f", kind="drop", from_="leaf1", to="host3", match="data",
                                                    nth=[100, 400]))
    assert story["causes_us"]["recovery"] == pytest.approx(story["fct_us"] - idle["fct_us"], rel=0.1)
    assert story["worst_port"] == "leaf1:host3"


def test_a_broadcast_waits_in_a_slow_receivers_buffer(lab):
    story = explain(lab, star(3) | NO_CONTROL | {"rnic.host_rate": "20Gbps"}
                    | workload("broadcast", from_=0, size="100KB"))
    assert share(story, "waiting_for_nic") > 0.99 and "receive buffer" in story["delays"][0]["text"]


def test_a_multicast_is_named_as_a_competitor(lab):
    story = explain(lab, broadcast("multicast") | flows(lab, (5, 4, 2 * MB, 0), name="other"), 2)
    assert rivals(story) == {("leaf1:host4", "host0", 1)} and story["competitors"][0]["workload"] == "all"


@pytest.mark.parametrize("operation", ["write", "read"])
@pytest.mark.parametrize("size, cause", [(200_000, "queued"), (20 * MB, "rate_limited")])
def test_a_stopped_incast_has_its_cause(lab, operation, size, cause):
    stop_us, settings = (60, NO_CONTROL) if cause == "queued" else (1500, {})
    for host in range(1, 7):
        ends = {"from_": host, "to": 0} if operation == "write" else {"from_": 0, "to": host}
        settings = settings | workload("stream", f"w{host}", op=operation, size=size, count=1, **ends)
    story = story_of(lab, run(lab, star(7) | NO_PAUSES | settings, "--duration", f"{stop_us}us"), 1)
    assert story["status"] == "unfinished" and story["worst_port"] == "leaf0:host0"
    assert story["causes_us"][cause] > 0.6 * stop_us


def test_what_cannot_be_explained_is_refused(lab):
    result = run(lab, star(2) | flows(lab, (0, 1, 100, 0)))
    assert "there is no flow 9: flows.csv has 1" in ask(lab, result, "--flow", "9", status=2).stderr
    assert "is not the result folder" in lab.run(SPINDRIFT, "explain", lab.folder, status=2).stderr
    live = run(lab, star(2, rate="1Gbps") | flows(lab, (0, 1, 100, 0)), "--clock", "live", name="live")
    assert "ctl NODE trace" in ask(lab, live, status=2).stderr
