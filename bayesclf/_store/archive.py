"""A fitted model as a zip archive of one JSON document and plain arrays."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bayesclf._additive.estimator import AdditiveClassifier
from bayesclf._base import Array
from bayesclf._coin.estimator import BetaBinomial
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._linear.estimators.regression import LinearRegression
from bayesclf._naive_bayes.estimator import NaiveBayes
from bayesclf._programs.estimator import NumPyroClassifier
from bayesclf._replacing import replacing
from bayesclf._store import format1, format2
from bayesclf._store.format3 import ESTIMATORS, PARTS, RECORDS, SETTINGS
from bayesclf._store.values import Reader, Writer, is_fitted_name, name_of
from bayesclf._structured.perceptron import Perceptron
from bayesclf._structured.svm import StructuredSVM
from bayesclf.errors import DataWarning, _warn

Model = (
    BetaBinomial
    | LinearRegression
    | LossClassifier
    | AdditiveClassifier
    | NaiveBayes
    | NumPyroClassifier
    | OrdinalRegression
    | Perceptron
    | StructuredSVM
)

FORMAT = 3
_READERS: dict[int, Mapping[str, format2.Builder]] = {
    1: format1.RECORDS,
    2: format2.RECORDS,
    3: RECORDS,
}
_MANIFEST = "model.json"
_MOST_BYTES, _MOST_MANIFEST_BYTES = 8 * 2**30, 2**27


def save(model: Model, path: str | os.PathLike[str], *, keep_data: bool = False) -> None:
    """Write a fitted estimator to ``path``, which is replaced only once the whole file is written.

    Training rows are left out, but for those that prediction needs: a kernel's, and the span of
    wide data. With ``keep_data`` they are included, so that ``to_arviz``, ``log_evidence``,
    ``check`` and whatever else has a value per training row work after loading.

    >>> import tempfile, bayesclf as bc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(bc.BetaBinomial().fit(3, 8), f"{folder}/coin.bclf")
    ...     load(f"{folder}/coin.bclf").predict_proba()
    array([0.6, 0.4])
    """
    if ESTIMATORS.get(type(model).__name__) is not type(model):
        raise ValueError(f"save takes a bayesclf estimator, not a {type(model).__name__}.")
    check_is_fitted(model)
    state, writer, parameters = _state(model, keep_data), Writer(SETTINGS, RECORDS), {}
    for writer.argument, value in model.get_params(deep=False).items():
        parameters[writer.argument] = writer.write(value)
    manifest = {
        "format": "bayesclf",
        "version": FORMAT,
        "written_by": version("bayesclf"),
        "estimator": type(model).__name__,
        "parameters": parameters,
        "attributes": writer.fields({k: v for k, v in state.items() if is_fitted_name(k)}),
        "parts": writer.fields({name: state[k] for name, k in PARTS.items() if k in state}),
        "user_code": writer.user_code,
    }
    text = json.dumps(manifest, allow_nan=False)
    if (
        len(text) > _MOST_MANIFEST_BYTES
        or sum(a.nbytes for a in writer.arrays) > 0.99 * _MOST_BYTES
    ):
        raise ValueError(
            "This model is larger than a model file may be: 8 GB, and 128 MB of names."
        )
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for index, array in enumerate(writer.arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(2, 0), allow_pickle=False)


def load(path: str | os.PathLike[str], *user_code: object, **by_argument: object) -> Model:
    """Open a file written by ``save``. No code in the file is run.

    A model built on the user's own function, loss, kernel or structure needs it again: as
    ``load(path, function)``, or under the estimator's argument, ``load(path, model=function)``.
    """
    with open(path, "rb") as file, _explaining(path), zipfile.ZipFile(file) as archive:
        manifest = _manifest(archive, os.fstat(file.fileno()).st_size)
        code = _matched(manifest["user_code"], list(user_code), by_argument)
        records = _READERS[manifest["version"]]
        settings = SETTINGS if manifest["version"] == FORMAT else format2.SETTINGS
        reader = Reader(settings, records, cache(partial(_array, archive)), code)
        model = ESTIMATORS[manifest["estimator"]](**reader.fields(manifest["parameters"]))
        if manifest["version"] < 3 and getattr(model, "missing", None) == "impute":
            model.set_params(missing="indicate")  # which is what it then meant
        attributes = {
            k: v for k, v in reader.fields(manifest["attributes"]).items() if is_fitted_name(k)
        }
        found = reader.fields(manifest["parts"])
        if manifest["version"] == 2:
            found = format2.unsharpened(format2.restated(found), manifest["attributes"])
            format2.with_one_node(attributes, found)
        parts = {PARTS[name]: value for name, value in found.items()}
        model._become(**attributes, _predictor=parts.pop("_predictor"), **parts)
        if isinstance(model, NumPyroClassifier) and (change := model._program().change()):
            raise _Refusal(
                f"was fitted with another function: this one {change}. Pass the function as it "
                "was, or fit the model again."
            )
        return model


def _state(model: Any, keep_data: bool) -> dict[str, Any]:
    state = dict(vars(model))
    if keep_data:
        if state.get("_training", True) is None:
            raise ValueError(
                "This model holds no training rows to save. Fit it with keep_data=True."
            )
        return state
    if (importances := getattr(model, "feature_importances_", None)) is not None:
        state["_importances"] = importances
    state |= {name: None for name in ("_training", "_conditions") if name in state}
    state.pop("history_", None)
    if "support_" in state and model._no_conditions():  # then every row has a multiplier
        del state["support_"], state["dual_coef_"]
    return state


class _Refusal(Exception):
    """A reason not to load that needs no further explanation."""


@contextmanager
def _explaining(path: Any) -> Iterator[None]:
    try:
        yield
    except _Refusal as refusal:
        raise ValueError(f"{path} {refusal}") from None
    except Warning:
        raise
    except Exception as error:  # a damaged file can fail in any way
        raise ValueError(
            f"{path} is not a bayesclf model file, or is truncated or damaged "
            f"({type(error).__name__}: {str(error)[:200]})."
        ) from error


def _manifest(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    unpacked = sum(member.file_size for member in archive.infolist())
    if (
        unpacked > min(_MOST_BYTES, 100 * file_size + 10**6)
        or archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES
    ):
        raise _Refusal(
            f"would unpack to {unpacked / 1e6:,.0f} MB, which is too large for its kind."
        )
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "bayesclf" or manifest["version"] < 1:
        raise _Refusal("is not a bayesclf model file.")
    if manifest["version"] > FORMAT:
        raise _Refusal(
            f"has format version {manifest['version']}, which is newer than this bayesclf reads "
            f"({FORMAT}). Upgrade bayesclf."
        )
    return manifest


def _array(archive: zipfile.ZipFile, index: int) -> Array:
    info = archive.getinfo(f"{index:d}.npy")
    with archive.open(info) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_2_0(member)
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError("an array's header does not match its size")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _matched(
    needed: list[dict[str, str]], in_order: list[Any], by_argument: dict[str, Any]
) -> list[Any]:
    found = []
    for need in needed:
        if need["argument"] not in by_argument and not in_order:
            names = ", ".join(need["name"] for need in needed)
            raise _Refusal(
                f"was fitted with your own code, which a file cannot hold. "
                f"Pass it again: load(path, {names})."
            )
        found.append(
            by_argument.pop(need["argument"])
            if need["argument"] in by_argument
            else in_order.pop(0)
        )
        if name_of(found[-1]) != need["name"]:
            _warn(
                f"The model was fitted with {need['name']!r}, not {name_of(found[-1])!r}.",
                DataWarning,
            )
    if in_order or by_argument:
        raise _Refusal(f"needs {len(needed)} function(s) of yours, but load was given more.")
    return found
