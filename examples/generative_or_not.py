"""Which learns faster: a model of the tumours and their labels, or of the labels alone?

Naive Bayes nears its best within a few rows, but its best is worse, since it takes related columns
to be independent. Ng and Jordan (2002) found the same crossing on other tables.
"""

import warnings

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

import bayesclf as bc

X, y = load_breast_cancer(return_X_y=True)
models = {
    "generative: naive Bayes": bc.NaiveBayes(),
    "discriminative: logistic regression": bc.LogisticRegression("weak", inference="map"),
}

warnings.filterwarnings("ignore", ".* far outside")  # as most rows are, after so few
errors = {}
for size in (6, 12, 25, 50, 100, 400):
    splits = StratifiedShuffleSplit(40, train_size=size, random_state=0)
    for name, model in models.items():
        errors[name, size] = 1 - cross_val_score(model, X, y, cv=splits)
error, se = (pd.DataFrame(errors).agg(how).unstack(0) for how in ("mean", "sem"))
print("Held-out error by the number of training rows:", error.round(3), sep="\n")

figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
for name in models:
    ax.errorbar(error.index, error[name], 2 * se[name], marker="o", capsize=3, label=name)
ax.set(xscale="log", xlabel="training rows", ylabel="held-out error, ± 2 standard errors")
ax.set_xticks(error.index, error.index)
ax.minorticks_off()
ax.set_ylim(0)
ax.legend()
figure.savefig("generative_or_not.png")
