"""The NumPy densities of groups, smooths and cutpoints, against their programs and direct sums."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import optimize, sparse, special, stats
from sklearn.base import clone

import bayesclf as bc
from bayesclf._core.posterior import Point
from bayesclf._linear.densities.mixed.centring import Centring, Part
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf.inference import MAP, MCMC, ML
from bayesclf.priors import HalfNormal, Normal, StudentT
from tests.formulas.mixed import grouped

SMALL, MANY = grouped(4, 8), grouped(90, 3)
PROPER = {"intercept_prior": Normal(1.5, loc=0.3)}
MODELS = {
    "slopes": (bc.LogisticRegression(formula="y ~ x + (1 + x + z|g) + offset(z)", **PROPER), SMALL),
    "curve": (
        bc.LogisticRegression(formula="y ~ s(x, k=5) + (z||g) + (1|h)", link="probit"),
        SMALL,
    ),
    "classes": (
        bc.LogisticRegression(formula="kind ~ x + (1 + x|g)", intercept_prior=Normal()),
        SMALL,
    ),
    "ordered": (
        bc.OrdinalRegression(formula="grade ~ x + (1|g/h)", link="cloglog", **PROPER),
        SMALL,
    ),
    "number": (
        bc.LinearRegression(Normal(2.0), formula="number ~ x + (1 + x|g) + offset(z)"),
        SMALL,
    ),
    "known": (bc.LinearRegression(formula="number ~ s(x, k=4, by=z)", noise_scale=2.0), SMALL),
    "many": (bc.LogisticRegression(formula="y ~ s(z, k=4) + (1 + x|g) + (1|h)"), MANY),
    "many classes": (bc.LogisticRegression(formula="kind ~ s(z, k=4) + (1 + x|g) + (1|h)"), MANY),
}


def problem_of(name):
    model, frame = MODELS[name]
    model = clone(model).set_params(inference=MAP(nodes=1))
    return model.fit(frame), frame, model._training.problem()


def differences(function, x, step=1e-5):
    return np.array(
        [(function(x + e) - function(x - e)) / (2 * step) for e in step * np.eye(len(x))]
    )


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_the_marginal_gradient_is_exact(name, nodes):
    density = problem_of(name)[2].density.with_nodes(nodes).for_points()
    x = density.start() + 0.2 * np.sin(1.0 + np.arange(density.size))
    numeric = differences(lambda x: density.energy(x)[0], x, 1e-4)
    assert_allclose(density.energy(x)[1], numeric, 2e-4, 2e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_samplers_force_is_its_energys_gradient(name):
    skewed = problem_of(name)[2].density._skewed
    u = np.random.default_rng(0).normal(size=len(skewed.loc))
    steps = 1e-5 * np.eye(len(u))
    numeric = (skewed.exact(u + steps) - skewed.exact(u - steps)) / 2e-5
    value, force = skewed.value_and_force(u[None])
    assert_allclose(force[0], numeric, atol=2e-4)
    assert_allclose(value, skewed.exact(u[None]), atol=1e-3)
    skewed.place(xs := u[None].copy())
    assert_allclose(skewed.coordinates(xs)[0], u, atol=1e-8)


@pytest.mark.parametrize("name", ["slopes", "curve", "ordered", "many"])
def test_the_compiled_loops_are_the_numpy_methods(name):
    density = problem_of(name)[2].density
    plain, compiled = density.fit.joint, density._skewed.fit.joint
    xs = density.fit.at(np.random.default_rng(0).normal(size=(3, plain.size)))
    for found, expected in zip(compiled.energies(xs), plain.energies(xs), strict=True):
        assert_allclose(found, expected, 1e-9, 1e-9)


@pytest.mark.parametrize("nodes", [1, 3])
@pytest.mark.parametrize("name", ["slopes", "curve"])
def test_one_step_follows_the_effects_to_nearby_parameters(name, nodes):
    density = problem_of(name)[2].density.with_nodes(nodes).for_points()
    x = density.start() + 0.2 * np.sin(1.0 + np.arange(density.size))
    step, here = 1e-4 * np.cos(np.arange(density.size)), density.at(x)
    start, end = (own.bound.mixed(own.roots, own.u) for own in (here, density.at(x + step)))
    # Beside quadrature, the other terms' mode is taken to move as it does under Laplace's method.
    error = 0.05 if (name, nodes) == ("curve", 3) else 1e-3
    assert_allclose(here.effects_near(x + step), end, 0, error * np.abs(end - start).max())


def program_values(model, sites):
    """The program's sampled sites, and their free entries as one vector."""
    values = {name: sites[name] for name in ("coef", "intercept", "noise_scale") if name in sites}
    if "smooth_slopes" in sites:
        values["coef"] = np.append(sites["coef"], sites["smooth_slopes"])
    if "cutpoints" in sites:
        values["intercept"] = -sites["cutpoints"].mean()
    n_classes = model._model.likelihood.basis.shape[1]
    basis = contrasts(n_classes) if n_classes > 1 else np.ones((1, 1))
    free = [v.reshape(-1, n_classes) @ basis.T for v in values.values()]
    if "cutpoints" in sites:
        free.append(values.setdefault("gaps", np.diff(sites["cutpoints"])))
    for term in model._model.terms.spreads:
        sds, correlation = np.array([sites[name] for name in term.sd_sites]), np.eye(term.width)
        for (i, j), name in term.correlation_sites.items():
            correlation[i, j] = correlation[j, i] = sites[name]
        effects = np.stack([sites[name].reshape(term.count, -1) for name in term.sites], axis=1)
        names = term.sd_sites
        if getattr(term, "centring", None) is not None:  # the prior is on the centred effects
            back, names = np.linalg.inv(term.centring), [f"centred_{name}" for name in names]
            covariance, effects = back @ (correlation * np.outer(sds, sds)) @ back.T, back @ effects
            sds = np.sqrt(covariance.diagonal())
            correlation = covariance / np.outer(sds, sds)
        lower = np.linalg.cholesky(correlation)
        raw = np.linalg.solve(sds[:, None] * lower, effects @ basis.T)
        values |= dict(zip(names, sds, strict=True)) | {f"raw({term.sites[0]})": raw}
        free += [sds, raw]
        if term.correlation_sites:
            values[f"cholesky({term.sites[0]})"] = lower
            free.append(lower[np.tril_indices(term.width, -1)])
    return values, np.concatenate([np.ravel(part) for part in free])


@pytest.mark.medium
@pytest.mark.parametrize("name", list(MODELS)[:-1])
def test_the_density_is_the_programs(name):
    model, frame, problem = problem_of(name)
    density, y = problem.density, model._training.y
    x = density.start(None) + 0.3 * np.random.default_rng(1).normal(size=density.size)

    def at(x):
        drawn = model._model.predictor(Point(density.sites_at(x), model.diagnostics_)).sample()
        return program_values(model, {name: value[0] for name, value in drawn.items()})

    jacobian = np.linalg.slogdet(differences(lambda x: at(x)[1], x))[1]
    with jax.enable_x64(True):
        theirs = float(log_density(model.numpyro_model(), (frame, y), {}, at(x)[0])[0])
    ours = problem.log_normaliser - density.energy(x)[0]
    assert ours == pytest.approx(theirs + jacobian, abs=1e-5)


def test_the_marginal_of_a_normal_outcome_is_exact():
    frame = grouped(6, 7)
    model = bc.LinearRegression(formula="number ~ x + (1|g) + (0 + z|h)", inference="ml").fit(frame)
    by_g, by_h = np.eye(6)[frame.g], np.eye(4)[frame.h] * frame.z.to_numpy()[:, None]

    def energy(p):
        covariance = p[2] ** 2 * by_g @ by_g.T + p[3] ** 2 * by_h @ by_h.T + p[4] ** 2 * np.eye(42)
        return -stats.multivariate_normal(p[0] + p[1] * frame.x, covariance).logpdf(frame.number)

    best = optimize.minimize(
        energy,
        [0, 0, 1, 1, 1],
        method="Nelder-Mead",
        options={"fatol": 1e-12, "xatol": 1e-8, "maxfev": 9999},
    )
    assert model.diagnostics_.objective == pytest.approx(best.fun, abs=1e-6)
    assert_allclose(model.summary().estimate, [*best.x[:2], *np.abs(best.x[2:])], atol=1e-4)


def test_laplaces_integral_for_many_classes():
    frame = grouped(5, 12, sd=2.0)
    model = bc.LogisticRegression(formula="kind ~ x + (1|g)", inference=ML(nodes=1)).fit(frame)
    sd, total = model.summary().estimate["sd(1|g)"], 0.0
    for level, rows in frame.groupby("g"):  # each class has an effect of its own here
        fixed = model.intercept_ + np.outer(rows.x, model.coef_)

        def energy(b, fixed=fixed, kind=rows.kind):
            return b @ b / (2 * sd**2) - special.log_softmax(fixed + b, 1)[range(12), kind].sum()

        mode = optimize.minimize(energy, np.zeros(3), tol=1e-10)
        p = special.softmax(fixed + mode.x, 1)
        total += (
            mode.fun + np.linalg.slogdet(np.eye(3) + sd**2 * (np.diag(p.sum(0)) - p.T @ p))[1] / 2
        )
        assert_allclose(model.group_effects().loc["g", level, "1"].estimate, mode.x, atol=1e-4)
    assert model.diagnostics_.objective == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize(("engine", "bias"), [("mcmc", 0.0), ("vi", 0.15), ("laplace", 0.3)])
def test_the_evidence_and_posterior_by_quadrature(engine, bias):
    frame = grouped(8, 15)
    model = bc.LogisticRegression(
        formula="y ~ (1|g)",
        intercept_prior=Normal(2.0),
        scale_prior=HalfNormal(1.5),
        inference=engine,
        random_state=0,
    ).fit(frame)
    b, sd, z = np.linspace(-5, 5, 101)[:, None], np.linspace(0, 7, 141), np.linspace(-7, 7, 141)
    p = special.expit((b + 0 * sd)[..., None] + sd[:, None] * z)
    joint = stats.norm.pdf(b, 0, 2) * stats.halfnorm.pdf(sd, 0, 1.5)
    for heads in frame.groupby("g").y.sum():
        joint = joint * np.trapezoid(p**heads * (1 - p) ** (15 - heads) * stats.norm.pdf(z), z)
    by_sd = np.trapezoid(joint, b[:, 0], axis=0)
    mass, evidence = np.trapezoid(by_sd, sd), model.log_evidence()
    assert evidence.value == pytest.approx(np.log(mass), abs=4 * evidence.se + bias)
    row = model.summary().loc["sd(1|g)"]
    error = row.sd * (bias or 4 / np.sqrt(row.ess))
    assert row.estimate == pytest.approx(np.trapezoid(by_sd * sd, sd) / mass, abs=error)


@pytest.mark.medium
def test_nuts_agrees_and_takes_other_priors():
    frame, formula = grouped(8, 15), "grade ~ x + (1|g)"
    fast, slow = (
        bc.OrdinalRegression(
            prior, formula=formula, inference=MCMC(target_accept=0.99), random_state=0
        ).fit(frame)
        for prior in (Normal(1.0), StudentT(1.0, df=1e6))
    )
    assert (fast.diagnostics_.solver, slow.diagnostics_.solver) == ("hmc", "nuts")
    one, other = fast.summary(), slow.summary()
    assert np.all(
        np.abs(one.estimate - other.estimate) < 4 * one.sd * np.sqrt(1 / one.ess + 1 / other.ess)
    )
    first, second = fast.log_evidence(), slow.log_evidence()
    assert first.value == pytest.approx(second.value, abs=4 * np.hypot(first.se, second.se))


@pytest.mark.parametrize("signs", [[1], [-1], [-1, 1]])
def test_the_centring_gives_the_gaussian_for_any_signs_of_eigenvectors(signs, monkeypatch):
    root, eigh = np.random.default_rng(0).normal(size=(20, 6)), np.linalg.eigh

    def flipped(matrix):
        values, vectors = eigh(matrix)
        return values, vectors * np.resize(signs, len(values))

    monkeypatch.setattr(np.linalg, "eigh", flipped)
    parts, hessian = [Part(slice(0, 2)), Part(slice(2, 6), 0)], root.T @ root
    centring = Centring.of(parts, sparse.csr_array(hessian), root[0], np.array([2.0]))
    xs = centring.weights(np.eye(7, 6, -1), np.full((7, 1), 2.0))[0]
    np.testing.assert_allclose(xs[0], root[0])
    moves, precision = xs[1:] - xs[0], hessian + np.diag([0, 0, 2, 2, 2, 2])
    np.testing.assert_allclose(moves.T @ moves, np.linalg.inv(precision), atol=1e-12)
