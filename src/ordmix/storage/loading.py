"""Opening a saved file of either kind, and reporting damage."""

import json
from collections.abc import Mapping
from pathlib import Path

import msgspec

from ordmix.common.atomic_write import PathLike
from ordmix.estimation.state import FitState
from ordmix.storage.fit_json import ModelType, decode_fit, parse_fit
from ordmix.storage.versions import NewerFormatError

_NETCDF_SIGNATURE = b"\x89HDF"
_DECODING_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    msgspec.ValidationError,
)


def load_state(path: PathLike, model_types: Mapping[str, ModelType]) -> FitState:
    with Path(path).open("rb") as file:
        start = file.read(64)
    try:
        if start.startswith(_NETCDF_SIGNATURE):
            from ordmix.storage.posterior_netcdf import load_posterior

            return load_posterior(path, model_types)
        if b"{" not in start:
            raise ValueError("it is neither JSON nor netCDF")
        return decode_fit(parse_fit(json.loads(Path(path).read_bytes())), model_types)
    except NewerFormatError:
        raise
    except _DECODING_ERRORS as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a saved ordmix model: {reason}.") from error
