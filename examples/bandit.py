"""Which of two pages is better, and for whom? An A/B test, and then Thompson sampling."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesclf as bc

rng = np.random.default_rng(0)
a, b = (
    bc.BetaBinomial().fit(sales, 1000).predict_proba_draws(None, rng)[:, 1] for sales in (80, 110)
)
better = np.mean(b > a)
print(f"After 80 and 110 sales in 1,000 visits each, B is better with probability {better:.2f}.")

# Simulated visitors: B sells more on phones, and A on desktops.
rates = {("phone", "A"): 0.08, ("phone", "B"): 0.2, ("desktop", "A"): 0.2, ("desktop", "B"): 0.08}
cells = pd.DataFrame(list(rates), columns=["device", "page"])
model = bc.LogisticRegression(bc.priors.Normal(1.0), formula="sale ~ device * page")
visits, days = cells.loc[cells.index.repeat(10)], []
for _ in range(40):
    chances = [rates[cell] for cell in zip(visits.device, visits.page, strict=True)]
    model.partial_fit(visits, rng.random(len(visits)) < chances, classes=[False, True])
    days.append(visits)
    # Each visitor gets the page that is best under a fresh draw from the posterior.
    draws = model.predict_proba_draws(cells, 50, random_state=rng)[..., 1].reshape(50, 2, 2)
    device = (rng.random(50) < 0.2).astype(int)
    visits = cells.iloc[2 * device + draws[np.arange(50), device].argmax(axis=1)]

shown = pd.concat(days).page.value_counts()
right = [np.mean((day.device == "phone") == (day.page == "B")) for day in days]
matched = np.mean(right[-10:])
print(f"In the last ten days, {matched:.0%} of the visitors saw the better page for their device.")

figure, (left, other) = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
left.plot(np.arange(1, 41), right)
left.set(xlabel="day", ylabel="share who saw their better page", ylim=(0, 1.02))
bc.plots.effect(model, cells, "page", by="device", ax=other)
figure.savefig("bandit.png")
