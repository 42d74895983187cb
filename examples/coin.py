"""Three heads in three flips: what is the chance of a fourth? ML, MAP and Bayes differ."""

import bayesclf as bc

flips = [1, 1, 1]
coins = {name: bc.BetaBinomial(2, 2, inference=name).fit(flips) for name in ("ml", "map", "exact")}
for name, coin in coins.items():
    print(f"{name:>5}: P(heads) = {coin.p_:.3f}")

lower, upper = coins["exact"].predict_proba_interval(0.9)
print(f"The posterior puts 90% between {lower[1]:.2f} and {upper[1]:.2f}.")
bc.plots.coin(coins["exact"]).figure.savefig("coin.png")
