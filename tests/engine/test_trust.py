import pytest
import trust


@pytest.mark.parametrize("first", range(0, 150, 30))
def test_random_solves_hold_at_twice_the_digits(first):
    outcomes = {seed: trust.outcome(seed) for seed in range(first, first + 30)}
    assert {seed: found for seed, found in outcomes.items() if found[0] != "right"} == {}


def test_the_campaign_sees_a_wrong_last_digit():
    point = trust.model("perceptron").solve(alpha=1, digits=10)
    assert trust.is_right(point, "q", trust.mp.mpf("0.48626363702"))
    assert not trust.is_right(point, "q", trust.mp.mpf("0.48626363720"))


@pytest.mark.parametrize("alpha", ["1e-6", "1e6"])
def test_the_perceptron_solves_the_equation_as_written_by_hand(alpha):
    point = trust.model("perceptron").solve(alpha=alpha, digits=50)
    assert abs(trust.alpha_by_quad(point, 40) / trust.mp.mpf(alpha) - 1) < 1e-40


def test_the_two_grids_do_not_drop_the_same_tail():
    """The entropy cancels to 5e-10 here, so that a tail of 1e-15 decides its sixth digit."""
    model, alpha = trust.model("binary"), "1.244683988528222573493174"
    truth = trust.mp.mpf(str(model.solve(alpha=alpha, digits=20)["entropy"]))
    assert trust.is_right(model.solve(alpha=alpha, digits=6), "entropy", truth)


def test_rounding_is_bounded_as_far_out_as_the_grid_reaches():
    controls = {"a": "7.7524", "b": "2.741e7"}
    point = trust.model("integrands").solve(controls, digits=9)
    assert trust.is_right(point, "peak", trust.closed_forms("integrands", controls)["peak"])
