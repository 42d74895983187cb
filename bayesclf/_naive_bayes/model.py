"""Naive Bayes as sufficient statistics, its NumPyro program, and its predictor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.laws import Dirichlet, PriorLaw
from bayesclf._core.posterior import ClosedForm, Draws, Point, Posterior
from bayesclf._core.predictor import ClassPredictor, Predictor, Sampler, draw_labels, log_mean_exp
from bayesclf._core.problem import Conjugate, Problem, Traits
from bayesclf._core.program import Program
from bayesclf._naive_bayes.columns import FAMILIES, Columns, select
from bayesclf._naive_bayes.discrete import Categorical
from bayesclf._naive_bayes.family import Family, floored_log
from bayesclf._tables.blocks import check_classes, check_size, map_rows, row_blocks
from bayesclf._workflow.training import joint_scope

TRAITS = Traits(conjugate=True)
SHARES = "class_prior"


@dataclass(frozen=True)
class NaiveBayesModel:
    """``families`` follow ``columns.groups``. ``shares`` fixes p(y), which is otherwise learned."""

    columns: Columns
    families: tuple[Family, ...]
    counts: Array  # the weight of each class
    class_concentration: float
    shares: Array | None

    improper = ()
    factorises = True  # whether the posterior is a product over the columns

    @classmethod
    def count(
        cls,
        X: Matrix,
        members: Matrix,
        columns: Columns,
        concentration: float,
        class_concentration: float,
        shares: Array | None,
    ) -> Self:
        width = len(columns.names) + sum(map(len, columns.levels.values()))
        what = f"Naive Bayes on {members.shape[1]:,} classes and {width:,} columns or levels"
        check_classes(4 * members.shape[1] * width, what)
        families = []
        for kind, index in columns.groups:
            names = tuple(map(columns.names.__getitem__, index.tolist()))
            family = kind(names, concentration, kind.count(select(X, index), members))
            if isinstance(family, Categorical):
                levels = columns.levels[index[0]]
                family = replace(family, levels=levels).with_levels(levels)
            families.append(family)
        return cls(columns, tuple(families), members.sum(axis=0), class_concentration, shares)

    def including(self, earlier: Self, places: Array) -> Self:
        """With an earlier model's statistics added. Its classes are ours at ``places``."""

        def placed(stat: Array) -> Array:
            wider = np.zeros((len(self.counts), *stat.shape[1:]))
            wider[places] = stat
            return wider

        families = tuple(
            replace(
                old, concentration=new.concentration, stats=tuple(map(placed, old.stats))
            ).merged(new)
            for old, new in zip(earlier.families, self.families, strict=True)
        )
        return replace(self, families=families, counts=self.counts + placed(earlier.counts))

    @property
    def evidence_scope(self) -> str:
        measures = (FAMILIES[name].measure for name in self.columns.families)
        return joint_scope([*zip(self.columns.names, measures, strict=True)])

    def laws(self, prior: bool = True, data: float = 1.0) -> tuple[PriorLaw, ...]:
        laws = tuple(family.law(prior, data) for family in self.families)
        if self.shares is not None:
            return laws
        return Dirichlet(
            SHARES, data * self.counts + (self.class_concentration if prior else 1.0)
        ), *laws

    def log_shares(self, sites: Sites) -> Array:
        return floored_log(sites[SHARES] if self.shares is None else self.shares)

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        """The rows are not needed again: the statistics hold all that they say."""

        def energy(sites: Sites, with_prior: bool) -> float:
            fit = self.counts @ self.log_shares(sites) + sum(
                f.log_likelihood(sites) for f in self.families
            )
            return -float(
                fit + sum(law.log_density(sites) for law in self.laws(data=0) if with_prior)
            )

        posterior = self.laws()
        if self.shares is None:
            of_labels = posterior[0].log_mass() - self.laws(data=0)[0].log_mass()
        else:
            of_labels = float(self.counts @ self.log_shares({}))
        log_evidence = of_labels + sum(family.log_evidence() for family in self.families)
        conjugate = Conjugate(posterior, self.laws(prior=False), log_evidence, energy)
        return Problem(TRAITS, self._program, conjugate=conjugate)

    def predictor(self, posterior: Posterior) -> "NaiveBayesPredictor":
        names = [name for law in self.laws() for name in law.mean()]
        return NaiveBayesPredictor(posterior.of_sites(names), self)

    def log_prior(self, predictor: Predictor, draws: int, X: Matrix, weights: Array) -> Sites:
        sites = predictor.sample(draws)
        return {next(iter(law.mean())): law.log_density(sites) for law in self.laws(data=0)}

    def parts(self, X: Matrix) -> list[tuple[Family, Matrix]]:
        pairs = zip(self.families, self.columns.groups, strict=True)
        return [(family, select(X, index)) for family, (_, index) in pairs]

    def log_joint(self, X: Matrix, sites: Sites | None) -> Array:
        """log p(y, x) less ``log_ways``, (rows, ..., classes), at ``sites`` or integrated exactly."""
        shares = self.log_shares(sites or self.laws()[0].mean())
        return sum((family.scores(part, sites) for family, part in self.parts(X)), shares)

    def log_ways(self, X: Matrix) -> Array:
        return np.sum([family.log_ways(part) for family, part in self.parts(X)], axis=0)

    def cells(self, X: Array) -> list[tuple[Array, Array]]:
        """Each family's values and weights, for the program. ``X`` may be traced."""
        xp = X.__array_namespace__()
        return [f.observed(xp.nan_to_num(part), ~xp.isnan(part)) for f, part in self.parts(X)]

    def sample_parameters(self, numbers: list[Any]) -> tuple[Array, list[Callable[..., Any]]]:
        """The program's priors, from each family's ``prior_numbers``: p(y), and the cells' laws."""
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        shares = self.shares
        if shares is None and len(self.counts) == 1:
            shares = numpyro.deterministic(SHARES, jnp.ones(1))
        elif shares is None:
            shares = numpyro.sample(
                SHARES, dist.Dirichlet(np.full(len(self.counts), self.class_concentration))
            )
        pairs = zip(self.families, numbers, strict=True)
        return jnp.maximum(shares, 1e-300), [
            family.sample_parameters(*own) for family, own in pairs
        ]

    def on_rows(self, X: Array | None, y: Array | None, rows: int = 1) -> None:
        """The program on these rows, or else on so many new ones."""
        unseen = [(None, np.array(1.0))] * len(self.families)
        cells = [(None, x, counted) for x, counted in (unseen if X is None else self.cells(X))]
        self.generate(y, cells, rows=next((len(own) for own in (y, X) if own is not None), rows))

    def generate(
        self, y: Any, cells: list[tuple[Any, Any, Any]], weights: Any = 1.0, rows: int = 1
    ) -> None:
        """The program: p(y), each family's parameters, then the labels and the cells.

        ``cells`` gives each family its rows' classes (None for ``y``), values and weights.
        """
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist
        from numpyro import handlers

        from bayesclf._core.compiled import weigh

        shares, laws = self.sample_parameters([f.prior_numbers() for f in self.families])
        with weigh(weights):
            y = numpyro.sample("y", dist.Categorical(shares).expand([rows]), obs=y)
        for family, law, (classes, values, scale) in zip(self.families, laws, cells, strict=True):
            given = law(y if classes is None else classes, values)
            with (
                handlers.mask(mask=scale > 0),
                handlers.scale(scale=jnp.where(scale > 0, scale, 1.0)),
            ):
                numpyro.sample(f"x_{next(iter(family.dims))}", given, obs=values)

    def _program(self) -> Program:
        """The same program on weighted pseudo-rows, so that it too needs only the statistics."""
        from bayesclf._core.compiled import likelihood_constant

        classes = np.arange(len(self.counts))

        def function(counts: Any, pseudo_rows: Any, constant: Any) -> None:
            self.generate(classes, [(classes, *rows) for rows in pseudo_rows], counts, len(classes))
            likelihood_constant(constant)

        pseudo_rows = [family.pseudo_rows() for family in self.families]
        constant = np.array(sum(family.log_constant() for family in self.families))
        data = {"counts": self.counts, "pseudo_rows": pseudo_rows, "constant": constant}
        return Program(function, data, cost=8 * sum(values.size for values, _ in pseudo_rows))


@dataclass(frozen=True)
class NaiveBayesPredictor(ClassPredictor):
    model: NaiveBayesModel

    @property
    def n_classes(self) -> int:
        return len(self.model.counts)

    def is_coefficient(self, site: str) -> bool:
        return False

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {SHARES: ("class",)} | {k: v for f in self.model.families for k, v in f.dims.items()}

    @property
    def coords(self) -> dict[str, list[Any]]:
        return {k: v for family in self.model.families for k, v in family.coords.items()}

    def _log_joint(self, X: Matrix) -> Array:
        """log E[p(y, x | θ)]. Where the posterior factorises, each factor is averaged on its own."""
        model, posterior = self.model, self.posterior
        if not isinstance(posterior, Draws):
            return model.log_joint(X, self.estimate() if posterior.point else None)
        sites, total = self.sample(), model.log_shares(self.estimate())
        if not model.factorises:
            width = posterior.count(None) * self.n_classes
            return map_rows(
                lambda X: log_mean_exp(model.log_joint(X, sites).swapaxes(0, 1)), X, width
            )
        for family, part in model.parts(X):
            width = part.shape[1] * self.n_classes
            total = total + map_rows(partial(family.averaged_scores, draws=sites), part, width)
        return total

    def log_proba(self, X: Matrix) -> Array:
        return special.log_softmax(self._log_joint(X), axis=1)

    def log_density(self, X: Matrix) -> Array:
        return special.logsumexp(self._log_joint(X), axis=1) + self.model.log_ways(X)

    def sampler(self, draws: int | None = None) -> Sampler:
        sites = self.sample(draws)
        return lambda X: special.log_softmax(self.model.log_joint(X, sites), axis=2).swapaxes(0, 1)

    def shifted(self, shift: Array) -> Self:
        """With the new class shares fixed, in place of any that were learned."""
        shares = special.softmax(self.model.log_shares(self.estimate()) + shift)
        posterior = self.posterior.of_sites([name for name in self.estimate() if name != SHARES])
        if isinstance(posterior, ClosedForm | Point) and self.model.shares is None:
            posterior = replace(posterior, laws=posterior.laws[1:])
        return replace(self, posterior=posterior, model=replace(self.model, shares=shares))

    def contributions(self, X: Matrix) -> Array:
        """log p(x_j | class) for each column and then log p(class): (rows, classes, columns + 1)."""
        n, d = X.shape
        check_size(3 * n * d * self.n_classes, f"Explaining {n:,} rows", "Pass fewer rows.")
        draws = None if isinstance(self.posterior, ClosedForm) else self.sample()
        result = np.empty((n, self.n_classes, d + 1))
        result[:, :, d] = self.model.log_shares(self.estimate())
        for (family, part), (_, index) in zip(
            self.model.parts(X), self.model.columns.groups, strict=True
        ):
            result[:, :, index] = family.cell_scores(part, draws)
        if not self.model.factorises:  # what the columns' averages leave out of their product's
            result[:, :, d] = self._log_joint(X) - result[:, :, :d].sum(axis=2)
        return result

    def simulate(self, n: int, rng: np.random.Generator) -> tuple[Matrix, Array]:
        """Rows and class codes from the posterior predictive."""
        model, d = self.model, len(self.model.columns.names)
        keep_sparse = model.columns.container == "sparse"
        check_size(n * (1 if keep_sparse else d), f"{n:,} rows", "Ask for fewer.")
        size = sum(np.size(value) for value in self.estimate().values())
        sites = self.sample(min(self.posterior.count(None), max(1, 20_000_000 // size)))
        which = rng.integers(len(next(iter(sites.values()))), size=n)
        shares = sites[SHARES][which] if model.shares is None else np.tile(model.shares, (n, 1))
        y, blocks = draw_labels(shares, rng), []
        for rows in row_blocks(n, size):
            block = np.empty((rows.stop - rows.start, d))
            for family, (_, index) in zip(model.families, model.columns.groups, strict=True):
                block[:, index] = family.simulate(
                    {k: sites[k][which[rows], y[rows]] for k in family.dims}, rng
                )
            blocks.append(sparse.csr_array(block) if keep_sparse else block)
        return (sparse.vstack if keep_sparse else np.vstack)(blocks), y
