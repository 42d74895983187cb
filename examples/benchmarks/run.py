"""Every speed benchmark: ``python examples/benchmarks/run.py [--repeats N] [NAME ...]``."""

import argparse

import fits
import groups
import growth
import sampling
from measure import report

BENCHMARKS = {
    "mcmc": sampling.rows,
    "groups-mcmc": groups.sampling,
    "groups-ml": groups.maximum_likelihood,
    "binary": fits.binary,
    "multiclass": fits.multiclass,
    "many-classes": fits.many_classes,
    "questions": fits.questions,
    "horseshoe": sampling.horseshoe,
    "map": fits.logistic_map,
    "linear-svm": fits.linear_svm,
    "sparse-svm": fits.sparse_svm,
    "rbf-svm": fits.rbf_svm,
    "gp": fits.process,
    "naive-bayes": fits.bayes,
    "start": fits.new_process,
    "growth": growth.tenfold,
    "growth-groups": growth.more_groups,
    "dask": growth.cluster,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for name in args.names or BENCHMARKS:
        report(name, BENCHMARKS[name](args.repeats))
