"""How ./dev bench judges. No speed is tested here."""
import pytest

from bench.benchmark import Round, by_state
from bench.figure import Figure, interval
from harness import ROOT
from system.two_racks import TWO_CPUS


@pytest.mark.parametrize("count, ranks", [(5, None), (6, (1, 6)), (10, (2, 9)), (40, (14, 27)), (100, (40, 61))])
def test_the_interval_of_a_median_has_the_ranks_of_the_sign_test(count, ranks):
    assert interval(list(range(count, 0, -1))) == ranks


@pytest.mark.parametrize("target, is_floor, verdict", [
    (1, True, "met"), (2, True, "inconclusive"), (7, True, "MISSED"),
    (6, False, "met"), (5, False, "inconclusive"), (0.5, False, "MISSED")])
def test_an_interval_that_spans_the_target_is_not_met(target, is_floor, verdict):
    assert Figure("ratio", "", target, is_floor, [1, 2, 3, 4, 5, 6]).verdict == verdict


def test_only_turns_in_one_state_are_compared():
    near, far, flipped = Round(4, 8, [110, 130, 120]), Round(1, 4, [480, 500, 470]), Round(4, 4, [110, 120, 480])

    assert list(by_state([near, far, flipped] * 6).values()) == [[near] * 6, [far] * 6]
    assert list(by_state([near] * 6 + [far]).values()) == [[near] * 6, [far]]
    unsettled, = by_state([flipped] * 40).values()
    assert Figure("ratio", "", 0.1, values=[each.ours / each.theirs for each in unsettled]).verdict == "inconclusive"


@TWO_CPUS
def test_too_few_rounds_give_no_verdict(lab):
    lab.environment["PYTHONPATH"] = str(ROOT / "tests")

    report = lab.run("/usr/bin/python3", "-B", "-m", "bench", "--rounds", "2", "rnic-sender", status=1).stdout

    assert "(too few rounds)  target at least 0.75: inconclusive" in report
