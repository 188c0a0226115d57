"""The likelihood, its derivatives and its linear algebra, against pyhf and dense matrices."""

import copy

import numpy as np
import pyhf
import pytest
import scipy.optimize

from coffea_pol.core.errors import FitError
from coffea_pol.fit.likelihood import Hold, Likelihood, gradient
from coffea_pol.fit.schema import check_schema

SEEDS = range(6)
# Out of alphabetical order, which is pyhf's.
BINS = {"north": 4, "east": 6, "west": 4, "south": 1}


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def random_sample(rng, name, region):
    """A sample with some of the modifiers that are shared at random."""
    nominal = rng.uniform(5, 40, BINS[region])
    modifiers = []
    for nuisance in rng.choice(["a", "b", "c"], 2, replace=False):
        up, down = nominal * rng.normal([[1.08], [0.93]], 0.04, (2, len(nominal)))
        sides = {"hi_data": up.tolist(), "lo_data": down.tolist()}
        modifiers.append(modifier(str(nuisance), "histosys", sides))
    for nuisance in rng.choice(["b", "c", "d"], 2, replace=False):
        factors = {"hi": rng.uniform(1, 1.4), "lo": rng.uniform(0.7, 1)}
        modifiers.append(modifier(str(nuisance), "normsys", factors))
    # Shifts of the last bin alone: in one region, or in all, and with a factor or without.
    for nuisance in (f"last_{region}", "last", "d" if region == "east" else f"own_{name}_{region}"):
        up, down = nominal * (1 + rng.normal([[0.1], [-0.1]], 0.02) * (nominal == nominal[-1]))
        sides = {"hi_data": up.tolist(), "lo_data": down.tolist()}
        modifiers.append(modifier(nuisance, "histosys", sides))
    idle = {"hi_data": nominal.tolist(), "lo_data": nominal.tolist()}
    modifiers.append(modifier("idle", "histosys", idle))
    if rng.random() < 0.6:
        modifiers.append(modifier("lumi", "lumi"))
    errors = (nominal * rng.uniform(0.03, 0.2, len(nominal))).tolist()
    if name == "signal":
        modifiers.append(modifier("mu", "normfactor"))
        modifiers.append(modifier("stat_signal", "staterror", errors))
    else:
        modifiers.append(modifier(f"stat_{region}", "staterror", errors))
    if name == "fakes":
        # pyhf fixes the parameter of a bin without an error.
        modifiers.append(modifier(f"fakes_{region}", "shapesys", [0.0, *errors[1:]]))
    if name == "top" and region in ("north", "west"):
        modifiers.append(modifier("top_shape", "shapefactor"))
    if name != "top" and region == "east":
        modifiers.append(modifier("k", "normfactor"))
    rng.shuffle(modifiers)
    return {"name": name, "data": nominal.tolist(), "modifiers": modifiers}


def random_workspace(seed):
    """A workspace with every kind of modifier, in which not every region has every sample."""
    rng = np.random.default_rng(seed)
    channels = []
    for region in BINS:
        names = ["signal", "top"] if region == "west" else ["signal", "top", "fakes"]
        samples = [random_sample(rng, str(name), region) for name in rng.permutation(names)]
        channels.append({"name": region, "samples": samples})
    lumi = {"auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}
    config = {"poi": "mu", "parameters": [{"name": "lumi", **lumi}]}
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": [{"name": name, "data": [0] * bins} for name, bins in BINS.items()],
        "measurements": [{"name": "random", "config": config}],
    }


def points(likelihood, seed):
    """Parameters with pulls within, at and beyond ±1, and with factors that are zero."""
    rng = np.random.default_rng(seed)
    is_pull = likelihood.initial == 0
    yield likelihood.initial
    for spread in (0.5, 2):
        yield likelihood.initial + rng.normal(0, np.where(is_pull, spread, 0.1))
    yield np.where(is_pull, rng.choice([-1.0, 1.0], len(is_pull)), 1.1)
    yield np.where(np.isin(likelihood.names, ["mu", "top_shape[1]"]), 0, likelihood.initial + 0.2)


def central_differences(function, parameters, step=1e-5):
    shifts = step * np.eye(len(parameters))
    changes = [function(parameters + shift) - function(parameters - shift) for shift in shifts]
    return np.transpose(changes) / (2 * step)


def toy(likelihood, seed):
    expected = likelihood.expected(likelihood.initial)[: likelihood.bins]
    return likelihood.with_auxiliary(np.random.default_rng(seed).poisson(expected))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_expectation_and_its_slopes_are_pyhfs(seed):
    workspace = random_workspace(seed)
    likelihood = Likelihood(workspace)
    model = pyhf.Workspace(workspace).model()
    assert len({kind for _, kind in model.config.modifiers}) == len(pyhf.modifiers.histfactory_set)
    for parameters in points(likelihood, seed):
        expected = model.expected_data(parameters)
        # Some thousands of roundings.
        assert likelihood.expected(parameters) == pytest.approx(expected, rel=1e-12)
        # The differences lose 1e-16 × 1,000 events / 1e-5 to rounding, and as much to their step.
        slopes = central_differences(model.expected_data, parameters)
        np.testing.assert_allclose(likelihood.slopes(parameters), slopes, atol=1e-6)


def test_changing_an_array_in_place_changes_the_expectation():
    likelihood = Likelihood(random_workspace(0))
    parameters = likelihood.initial + 0.1
    likelihood.expected(parameters)
    parameters += 0.1
    expected = likelihood.model.expected_data(parameters)
    assert likelihood.expected(parameters) == pytest.approx(expected)


@pytest.mark.parametrize("fixed_share", [0, 0.3, 0.8])
@pytest.mark.parametrize("seed", SEEDS[:3])
def test_the_covariance_is_the_inverse_of_the_dense_information(seed, fixed_share):
    likelihood = Likelihood(random_workspace(seed))
    rng = np.random.default_rng(seed)
    free = likelihood.free & (rng.random(len(likelihood.free)) >= fixed_share)
    parameters = likelihood.initial + 0.05
    expected = likelihood.model.expected_data(parameters)
    errors = np.where(np.isnan(likelihood.widths), np.sqrt(expected), likelihood.widths)
    weighted = likelihood.slopes(parameters)[:, free] / errors[:, None]
    inverse = np.zeros((len(free), len(free)))
    inverse[np.ix_(free, free)] = np.linalg.inv(weighted.T @ weighted)
    # The ridge of 1e-13, times a condition number of up to 1e5.
    np.testing.assert_allclose(likelihood.covariance(parameters, free), inverse, atol=1e-8)


def slsqp_minimum(likelihood, data, start, hold):
    """Minimise pyhf's −2 ln L, plus the hold, over the free parameters. Return the function too."""

    def cost(parameters):
        held = ((hold.quantity(parameters) - hold.target) / hold.width) ** 2 if hold else 0
        return pyhf.infer.mle.twice_nll(parameters, data, likelihood.model)[0] + held

    bounds = np.where(likelihood.free[:, None], likelihood.bounds, start[:, None])
    options = {"ftol": 1e-9, "maxiter": 500}
    found = scipy.optimize.minimize(cost, start, method="SLSQP", bounds=bounds, options=options)
    assert found.success
    return found.fun, cost


@pytest.mark.parametrize("case", ["plain", "several fixed", "a hold on single bins"])
def test_the_minimum_is_that_of_another_minimiser(case):
    likelihood = Likelihood(random_workspace(1))
    data = toy(likelihood, 1)
    start = likelihood.initial.copy()
    names = ["mu", "a", "stat_east[2]", "top_shape[0]"]
    chosen = [likelihood.names.index(name) for name in names]
    hold = None
    if case == "several fixed":
        likelihood = likelihood.with_fixed(chosen)
        start[chosen] += 0.1
    elif case == "a hold on single bins":
        hold = Hold(lambda p: p[chosen[0]] * p[chosen[2]] + p[chosen[3]], target=2.6, width=0.1)
    ours = likelihood.fit(data, start, hold).parameters
    assert (ours == start)[~likelihood.free].all()
    theirs, cost = slsqp_minimum(likelihood, data, start, hold)
    # Twice the tolerance of a fit with a hold.
    assert cost(ours) == pytest.approx(theirs, abs=4e-5)


def test_a_parameter_that_starts_pressed_to_its_bound_may_leave_it():
    likelihood = Likelihood(random_workspace(2))
    data = toy(likelihood, 2)
    shapes = [likelihood.names.index(f"top_shape[{number}]") for number in range(4)]
    # The first bins of the two regions that share the shapefactor have no room for it.
    for region in ("north", "west"):
        data[likelihood.model.config.channel_slices[region].start] = 0
    start = likelihood.initial.copy()
    start[shapes] = 0
    start[likelihood.names.index("mu")] = 9
    ours = likelihood.fit(data, start).parameters
    assert likelihood.at_bound(ours)[shapes].tolist() == [True, False, False, False]
    theirs, cost = slsqp_minimum(likelihood, data, likelihood.initial, None)
    # SLSQP stops once a step gains less than 1e-9, which may be some tens of steps early.
    assert cost(ours) == pytest.approx(theirs, abs=1e-6)


def test_a_fit_with_a_hold_finds_the_deeper_side_of_a_one_sided_variation():
    sides = {"hi_data": [130, 70, 104], "lo_data": [130, 70, 96]}
    modifiers = [modifier("mu", "normfactor"), modifier("v", "histosys", sides)]
    sample = {"name": "signal", "data": [100, 100, 100], "modifiers": modifiers}
    workspace = random_workspace(0) | {
        "channels": [{"name": "only", "samples": [sample]}],
        "measurements": [{"name": "sides", "config": {"poi": "mu", "parameters": []}}],
    }
    likelihood = Likelihood(workspace)
    assert likelihood.names == ["v", "mu"]
    data = likelihood.with_auxiliary(np.array([130.0, 70, 110]))
    hold = Hold(lambda parameters: parameters[1], target=1.05, width=0.01)
    shallow, cost = slsqp_minimum(likelihood, data, np.array([-1.0, 1]), hold)
    deep, _ = slsqp_minimum(likelihood, data, np.array([1.0, 1]), hold)
    assert shallow > deep + 0.5
    ours = likelihood.fit(data, np.array([-1.0, 1]), hold).parameters
    # Twice the tolerance of a fit with a hold.
    assert cost(ours) == pytest.approx(deep, abs=4e-5)


def test_with_fixed_takes_one_index_several_or_none():
    likelihood = Likelihood(random_workspace(0))
    count = likelihood.free.sum()
    for indices, fixed in ((1, 1), (np.int64(1), 1), ([0, 2], 2), (np.arange(3), 3), ([], 0)):
        assert likelihood.with_fixed(indices).free.sum() == count - fixed
    assert likelihood.free.sum() == count


def test_a_fit_of_single_bins_alone_has_a_closed_form():
    shape = {"name": "free", "data": [5, 8, 2], "modifiers": [modifier("s", "shapefactor")]}
    workspace = random_workspace(0) | {
        "channels": [{"name": "only", "samples": [shape]}],
        "measurements": [{"name": "bins", "config": {"poi": "", "parameters": []}}],
    }
    likelihood = Likelihood(workspace)
    best = likelihood.fit(np.array([10.0, 4, 0]))
    # A best fit is placed to 1e-4 errors.
    assert best.parameters == pytest.approx([2, 0.5, 0], abs=1e-4)
    assert np.diag(likelihood.covariance(best.parameters))[:2] == pytest.approx(
        [10 / 5**2, 4 / 8**2], rel=1e-3
    )


def test_degenerate_parameters_of_one_bin_are_named():
    workspace = random_workspace(0)
    for sample in workspace["channels"][3]["samples"][:2]:
        sample["modifiers"].append(modifier(f"free_{sample['name']}", "shapefactor"))
    likelihood = Likelihood(workspace)
    with pytest.raises(FitError, match=r"one of free_\w+\[0\], free_\w+\[0\] can be undone"):
        likelihood.covariance(likelihood.initial)


def test_a_shapefactor_with_too_few_bins_is_refused():
    # pyhf would scale the bins that are left over by the model's first parameter.
    workspace = random_workspace(0)
    workspace["channels"][3]["samples"][0]["modifiers"].append(modifier("s", "shapefactor"))
    workspace["channels"][2]["samples"][0]["modifiers"].append(modifier("s", "shapefactor"))
    with pytest.raises(FitError, match="shapefactor s is shared by regions with different"):
        Likelihood(workspace)


def test_a_gradient_finds_few_parameters_among_many_in_few_calls():
    calls = []

    def quantity(parameters):
        calls.append(parameters)
        return parameters[7] - parameters[8] + parameters[1999] ** 2

    expected = np.zeros(2000)
    expected[[7, 8, 1999]] = 1, -1, 2
    # A forward difference is off by its step.
    assert gradient(quantity, np.ones(2000)) == pytest.approx(expected, abs=2e-6)
    assert len(calls) < 100


def places(value):
    """Yield each list or dict within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def verdict(check, workspace):
    try:
        return check(workspace)
    except pyhf.exceptions.InvalidSpecification as error:
        return str(error)


def test_the_schemas_verdict_on_a_damaged_workspace_is_pyhfs():
    whole = random_workspace(0)
    del whole["channels"][:2]
    rng = np.random.default_rng(0)
    damages = [None, True, "text", 3, [], {}, [[1.0]], [1.0, "2"], [2.5]]
    refused = 0
    for trial in range(90):
        workspace = copy.deepcopy(whole)
        found = list(places(workspace["channels"]))
        parent, key = found[rng.integers(len(found))]
        parent[key] = damages[trial % len(damages)]
        theirs = verdict(lambda damaged: pyhf.Workspace(damaged).samples, workspace)
        assert verdict(check_schema, workspace) == theirs
        refused += isinstance(theirs, str)
    assert 45 < refused < 90
