"""What is too large is refused before it is allocated. The process here may hold only 2 GB."""

import json
import re
import subprocess
import sys

import pytest

SCRIPT = """
import json, resource, sys, warnings
import numpy as np, pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits
import bayesclf as bc
from bayesclf.inference import MCMC, VI
from bayesclf.kernels import RBF, Linear
from bayesclf.priors import Normal, StudentT
from bayesclf.structures import Multiclass

threadpool_limits(1)
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
rng, ids = np.random.default_rng(0), np.arange(100_000)
X, y = rng.normal(size=(100_000, 3)), ids % 2
words = sparse.csr_array((np.ones(100_000), (ids, 10 * ids)), shape=(100_000, 10**6))
small = bc.LogisticRegression().fit(X[:50], y[:50])
found = {}
for work in json.load(sys.stdin):
    try:
        found[work] = f"gave {type(eval(work))}"
    except Exception as error:
        found[work] = f"{type(error).__name__}: {error}"
print(json.dumps(found))
"""

TOO_LARGE = {
    "bc.LogisticRegression().fit(X, ids)": "100,000 classes.*identifiers",
    "bc.LogisticRegression().fit(X, ids % 20_000)": "20,000 classes to 100,000 rows",
    "bc.LogisticRegression(Normal(), inference=VI('diagonal')).fit(X, ids % 300)": "each pair of 300",
    "bc.LogisticRegression(Normal(), inference='mcmc').fit(X, ids % 300)": "each pair of 300",
    "bc.LogisticRegression(link='probit').fit(X, ids % 50_000)": "50,000 binary fits",
    "bc.SVM().fit(X, ids % 300)": "each pair of 300 classes",
    "bc.SVM().fit(words, ids % 1000)": "1,000 classes to 100,000 rows and 1,000,000 columns",
    "bc.SVM(multiclass='ovo').fit(X, ids)": "4,999,950,000 binary fits",
    "bc.SVM(kernel=RBF()).fit(X, ids)": "binary fits",
    "bc.Perceptron().fit(X, ids)": "perceptron of 100,000 classes",
    "bc.StructuredSVM(Multiclass()).fit(X, ids)": "100,000 labels",
    "bc.StructuredSVM(Multiclass()).fit(words, y)": "dense rows",
    "bc.NaiveBayes().fit(words, ids % 2000)": "2,000 classes and 1,000,000 columns",
    "bc.NaiveBayes('categorical').fit(ids[:, None], ids % 20_000)": "20,000 classes",
    "bc.NaiveBayes().fit(X, ids % 20_000).predict(X)": "20,000 classes for 100,000 rows",
    "bc.NaiveBayes().fit(words, y).explain(words)": "Explaining 100,000 rows",
    "bc.NaiveBayes().fit(X, y).sample(10**10)": "rows",
    "bc.LogisticRegression(kernel=RBF(), rank=None).fit(X, y)": "kernel on 100,000 rows",
    "bc.LogisticRegression(kernel=RBF(), rank=7000).fit(X, y)": "7,000 kernel features",
    "bc.LinearRegression(kernel=RBF(), rank=None).fit(X, y)": "kernel on 100,000 rows",
    "bc.kernels.Features(RBF(), rank=50_000).fit(X)": "kernel on 50,000 rows",
    "Linear()(X)": "Gram matrix of 100,000 by 100,000",
    "bc.kernels.check_mercer(RBF(), X)": "Gram matrix",
    "bc.LogisticRegression(Normal(), inference='vi').fit(words, y)": "3,000 parameters",
    "bc.LogisticRegression(StudentT(), inference='map').fit(words, y)": "dense matrix",
    "bc.LogisticRegression(inference=MCMC(10**9)).fit(X[:50], y[:50])": "draws of 4 parameters",
    "small.predict_proba_draws(X, 10**6)": "draws for 100,000 rows",
    "small.predict_proba_draws(X[:1], 10**9)": "draws",
    "small.to_arviz(draws=10**9)": "draws",
    "bc.LogisticRegression().fit(X, y).to_arviz()": "log likelihood.*Thin",
    "bc.BetaBinomial().fit(3, 5).predict_counts(10**10)": "trials",
}


@pytest.fixture(scope="module")
def outcomes():
    if sys.platform != "linux":
        pytest.skip("the memory cap is Linux's")
    command, works = [sys.executable, "-c", SCRIPT], json.dumps(list(TOO_LARGE))
    return json.loads(subprocess.check_output(command, input=works, text=True))


def test_each_is_refused_with_its_size(outcomes):
    unexplained = {
        work: found
        for work, found in outcomes.items()
        if not re.match(f"UnsupportedError: .*{TOO_LARGE[work]}", found)
    }
    assert not unexplained, json.dumps(unexplained, indent=1)
