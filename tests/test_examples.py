"""Each example runs, draws its picture, and gives the answer that its text promises."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

FOLDER = Path(__file__).parents[1] / "examples"

# In terms of the script's own variables.
CLAIMS = {
    "abstention": "wrong[~passed_on].mean() < wrong.mean() / 3 and passed_on.mean() < 0.4",
    "bias": "bias.ml[40] > 0.2 > abs(bias.ml[640]) * 3 and bias.auto[40] < -0.1 < bias.auto[640]",
    "birthwt": "model.check().ok and 0 < risk.lower.item() < 0.2 < risk.upper.item()",
    "bandit": "better > 0.95 and shown['B'] > 2 * shown['A'] and matched > 0.8",
    "churn": "'international_plan' in reasons.index[0] and loss < 0.2",
    "coin": "np.allclose([c.p_ for c in coins.values()], [1, 4 / 5, 5 / 7])",
    "generative_or_not": "np.diff(error.loc[400]) > 0.02 and np.diff(error.loc[6]) < 0",
    "genes": "[name[:5] for name in sorted(needed, key=needed.get)] == ['lasso', 'horse', 'ridge']",
    "growing_data": "by_size.ml[15] > 5 * by_size.auto[15] and np.ptp(by_size.iloc[-1]) < 0.01",
    "herds": "model.check().ok and pooled.std() < raw.std()",
    "kernel_width": "min(held_out, key=held_out.get) == 'learned'",
    "many_tables": "found.best == 'auto' and found.table['ratio at 30 rows'].ml > 2 and not found.notes",
    "optimisers": "np.all(np.diff([fit.diagnostics_.n_iter for fit in fits.values()]) < 0)",
    "parquet_folder": "np.allclose(spread.coef_, whole.coef_, rtol=1e-7)",
    "penguins": "accuracy > 0.95 and reasons.idxmax() == 'bill_length_mm'",
    "separation": "'state[Stupor]' in str(caught[0].message) and factor.log_value > 5",
    "sequences": "right['chain'] > right['month by month'] + 0.1",
    "svm_or_logistic": "5 * len(models['hinge'].support_) < len(models['logistic'].support_) == 569",
    "ten_labels": "known.sum() == 10 and loss['and 332 unlabelled rows'] < 0.7 * loss['ten labels']",
    "word_counts": "study.best == 'exact posterior'",
}
TIERS = dict.fromkeys(["genes", "many_tables"], pytest.mark.slow) | dict.fromkeys(
    [
        "bandit",
        "bias",
        "birthwt",
        "churn",
        "generative_or_not",
        "herds",
        "ten_labels",
        "separation",
        "parquet_folder",
        "sequences",
        "kernel_width",
    ],
    pytest.mark.medium,
)
SCRIPTS = [
    pytest.param(path.stem, marks=TIERS.get(path.stem, ())) for path in sorted(FOLDER.glob("*.py"))
]


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    plt.close("all")
    assert eval(CLAIMS[name], variables | {"np": np})
    assert plt.imread(f"{name}.png").std() > 0.05
    assert f"examples/{name}.py" in (FOLDER.parent / "docs" / "examples.md").read_text("utf-8")
