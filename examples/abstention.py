"""If a person can check a handwritten digit for a tenth of a mistake's cost, which should they see?"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import bayesclf as bc

X, y = load_digits(return_X_y=True)
X, X_new, y, y_new = train_test_split(X, y, train_size=500, stratify=y, random_state=0)

model = bc.LogisticRegression(random_state=0).fit(X, y)
choices = model.decide(X_new, abstain_cost=0.1)
wrong, passed_on = (choices["decision"] != y_new).to_numpy(), choices["abstain"].to_numpy()
print(f"Deciding every digit gets {wrong.mean():.1%} wrong.")
print(f"Passing on {passed_on.mean():.0%} of them leaves {wrong[~passed_on].mean():.1%} wrong.")

proba = model.predict_proba(X_new).max(axis=1)
order = np.argsort(proba)
figure, axes = plt.subplots(2, 8, figsize=(9, 3.2), layout="constrained")
for row, title, chosen in zip(axes, ("least sure", "surest"), (order[:8], order[-8:]), strict=True):
    row[0].set_ylabel(title)
    for ax, i in zip(row, chosen, strict=True):
        ax.imshow(X_new[i].reshape(8, 8), cmap="gray_r")
        ax.set(xticks=[], yticks=[], xlabel=f"truly {y_new[i]}")
        ax.set_title(f"{choices['decision'][i]}: {proba[i]:.0%}", fontsize="medium")
figure.savefig("abstention.png")
