import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import special

import bayesclf as bc
from bayesclf.errors import InferenceWarning
from bayesclf.priors import Normal
from tests.cases import TAB, monte_carlo_error, simulated, wells

OLD = az.__version__.startswith("0.")


@pytest.mark.medium
def test_wells_matches_the_loo_vignette():
    X, y = wells()
    options = {"intercept_prior": Normal(1.0), "inference": "mcmc", "random_state": 0}
    model = bc.LogisticRegression(Normal(1.0), **options).fit(X, y)
    table = model.summary()
    error = 0.005 + monte_carlo_error(model, table.sd)  # published to two decimals
    assert np.all(np.abs(table.estimate - [0.00, -0.89, 0.46]) < error)
    assert np.all(np.abs(table.sd - [0.08, 0.10, 0.04]) < error)
    assert model.diagnostics_.solver == "hmc"
    loo = az.loo(model.to_arviz())
    # The log likelihood's sd is near √(3/2) and elpd counts it twice; both runs have that error.
    error = 0.05 + monte_carlo_error(model, 2 * np.sqrt(1.5)) * np.sqrt(2)
    assert (loo.elpd_loo if OLD else loo.elpd) == pytest.approx(-1968.5, abs=error)
    assert (loo.p_loo if OLD else loo.p) == pytest.approx(3.2, abs=error)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("inference", ["auto", "mcmc"])
def test_arviz_works_on_the_result_as_it_is(inference, classes):
    X, y = simulated(80, classes=classes)
    model = bc.LogisticRegression(inference=inference, random_state=0)
    full, noise = model.fit(X, y).to_arviz(draws=1000), model.fit(X[::-1], y).to_arviz(draws=1000)
    assert "coef[x0" in " ".join(az.summary(full).index)
    assert az.compare({"noise": noise, "full": full}).index[0] == "full"
    az.plot_trace(full)
    az.plot_ppc(full, num_pp_samples=5) if OLD else az.plot_ppc_rootogram(full)
    assert plt.get_fignums()
    plt.close("all")


def test_the_log_likelihood_belongs_to_the_exported_draws():
    X, y = simulated(classes=3)
    data = bc.LogisticRegression(inference="mcmc", random_state=0).fit(X + 5, y).to_arviz(draws=40)
    scores = (X + 5) @ data.posterior["coef"].values + data.posterior["intercept"].values[
        :, :, None
    ]
    expected = special.log_softmax(scores, axis=-1)[:, :, np.arange(len(y)), y]
    np.testing.assert_allclose(data.log_likelihood["y"], expected, atol=1e-10)
    assert data.sample_stats["diverging"].shape == (4, 10)


@pytest.mark.filterwarnings("ignore:Weights count as rows")
def test_weights_and_dropped_rows():
    model = bc.LogisticRegression(random_state=0)
    grouped = model.fit(*bc.expand_counts([[0], [1]], [1, 3], 4)).to_arviz()
    plain = model.fit(*TAB).to_arviz()
    np.testing.assert_allclose(grouped.log_likelihood["y"], plain.log_likelihood["y"], atol=1e-8)
    with pytest.warns(InferenceWarning, match="not whole"):
        model.fit(*TAB, sample_weight=0.5).to_arviz()
    bare = model.set_params(keep_data=False).fit(*TAB).to_arviz()
    assert hasattr(bare, "posterior")
    assert not hasattr(bare, "log_likelihood")
