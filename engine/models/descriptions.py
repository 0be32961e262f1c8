"""A network as a JSON file that `model.name` accepts: a genome, or a model with its activations."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.base import limits
from engine.base.errors import BadInput
from engine.records.network import Network
from engine.spec import Model


def describe(network: Network) -> Any:
    if network.genome is not None and not network.swaps:
        return network.genome
    return {"model": network.genome or network.model, "activations": network.swaps}


def unfolded(model: Model) -> Model:
    """If `model.name` is a file of a model and its activations, put both into `model`."""
    path = Path(model.name)
    if model.name in model.genomes or path.suffix.lower() != ".json":
        return model
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(limits.GENOME_BYTES))
    except (OSError, ValueError, RecursionError):
        return model  # The genome reader says what is wrong with it.
    if not isinstance(content, dict) or content.keys() != {"model", "activations"}:
        return model
    named = isinstance(content["model"], str)
    try:
        return Model.model_validate(
            model.model_dump()
            | {
                "name": content["model"] if named else path.stem,
                "genomes": model.genomes | ({} if named else {path.stem: content["model"]}),
                "activations": content["activations"] | model.activations,
            },
            context={"check_files": True},
        )
    except ValidationError as error:
        raise BadInput(
            f"{path}: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
        ) from None
    except TypeError:
        raise BadInput(f"{path}: activations should map sites to names") from None
