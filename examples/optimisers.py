"""How many steps does a fit take? Three optimisers on one objective, and the perceptron's own rule."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris, load_wine

import bayesclf as bc

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.2), layout="constrained")

X, y = load_wine(return_X_y=True)
prior, fits = bc.priors.Normal(1.0, standardize=True), {}
for name in ("gd", "lbfgs", "newton"):
    fits[name] = bc.LogisticRegression(prior, inference=bc.inference.MAP(name)).fit(X, y == 1)
    found = fits[name].diagnostics_
    print(f"{name}: objective {found.objective:.6f} after {found.n_iter} steps")
bc.plots.convergence(fits, ax=left)

flowers, species = load_iris(return_X_y=True, as_frame=True)
X, y = flowers.iloc[:100, :2], species[:100].map({0: "setosa", 1: "versicolor"})
X = X - X.mean()
perceptron = bc.Perceptron(random_state=0).fit(X, y)
print(perceptron.history_.round(2))
bc.plots.perceptron_steps(perceptron, X, y, ax=right)
figure.savefig("optimisers.png")
