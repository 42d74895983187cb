"""The SVM and logistic regression differ only in their loss. Why does only one have support vectors?

A row's multiplier is the slope of its loss, and the hinge is flat beyond the margin.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import bayesclf as bc

X, y = load_breast_cancer(return_X_y=True)
X = scale(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
bc.plots.losses(["hinge", "logistic", "zero_one"], ax=left)
models = {}
for loss, marker in (("hinge", "o"), ("logistic", "s")):
    model = models[loss] = bc.LossClassifier(loss, prior=bc.priors.Normal(1.0), inference="map")
    margins = (2 * y - 1) * model.fit(X, y).decision_function(X)
    multipliers = np.zeros(len(y))
    multipliers[model.support_] = np.abs(model.dual_coef_[0])
    right.plot(margins, multipliers, marker, markersize=3, label=loss)
    print(f"{loss}: {len(model.support_)} of {len(y)} rows count; accuracy {model.score(X, y):.1%}")
right.set(xlim=(-3, 6), xlabel="margin y·f", ylabel="the row's multiplier")
right.legend()
figure.savefig("svm_or_logistic.png")
