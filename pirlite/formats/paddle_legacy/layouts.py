"""This module finds and reads a legacy program's weights, from one file or from a file each."""

import functools
from collections.abc import Mapping

from pirlite.formats import files
from pirlite.formats.paddle.weights import read_weights, starts_with_a_record
from pirlite.runtime.dtypes import Array, kind_of
from pirlite.runtime.errors import PirliteError, mismatch
from pirlite.runtime.tensor_type import TensorType, show_tensor


def read_weights_of(program: files.File, types: Mapping[str, TensorType]) -> dict[str, Array]:
    checks = {name: functools.partial(_check, type) for name, type in types.items()}
    if not checks:
        return {}
    if combined := _combined_file(program, list(types)):
        files.refuse_lookalikes(combined)
        return read_weights(combined, checks)
    weights: dict[str, Array] = {}
    for name, check in checks.items():
        weights |= read_weights(files.separate_weight(program, name), {name: check})
    return weights


def _check(declared: TensorType, weight: Array) -> None:
    """Checks a weight against its declared type, allowing for what a quantiser changes.

    A quantiser stores int8 for declared floats, and scales with other axes of size 1.
    """
    is_quantised = weight.dtype.name == "int8" and kind_of(declared.dtype) == "f"
    wanted = declared.with_shape(size for size in declared.shape if size != 1)
    wanted = wanted.with_dtype(weight.dtype) if is_quantised else wanted
    if not (wanted.describes(weight.squeeze()) or declared.describes(weight)):
        raise mismatch(f"a weight of type {declared}", show_tensor(weight))


def _combined_file(program: files.File, names: list[str]) -> files.File | None:
    """Returns the file that holds all the weights, or None if each weight has its own file.

    In Paddle 1 the exporter's caller chose the file names, so several are tried.
    """
    folder, usual = program.parent, files.place_of_weights(program, files.PADDLE_WEIGHTS)
    customary = program.name.replace("model", "params"), *files.LEGACY_WEIGHTS
    others = [folder / name for name in customary if name not in (program.name, *names)]
    is_paddle_2 = program.suffix.lower() == files.LEGACY
    # A `.pdparams` is a checkpoint, and a `params` beside a `.pdmodel` may be another model's.
    for file in [usual] if is_paddle_2 else [usual, *others]:
        if file.is_file():
            return file
    if any(not files.is_a_path_downwards(x) or (folder / x).is_file() for x in names):
        return None
    if is_paddle_2:
        return files.weights_beside(program, files.PADDLE_WEIGHTS)
    records = [x for x in files.files_in(folder) if starts_with_a_record(x)]
    if len(records) != 1:
        raise PirliteError(
            f"the weights of {program} are missing. Put them beside it: a file named __params__, "
            f"or a file for each weight, such as {names[0]!r}"
        )
    return records[0]
