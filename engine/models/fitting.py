"""Trying out a network that hsx did not write, to learn how it must be adapted to the data."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.base.errors import BadInput, describe_error
from engine.models.catalogue import build_stock, logits_shape, random_batch
from engine.models.outputs import Output, likeliest_logits, trace_outputs
from engine.models.user_code import call_user_code, find_user_code
from engine.records.network import Adaptation, Mode, Network
from engine.spec.paths import short_name

NAMES_THE_CLASSES = re.compile(
    r"(n|nb|num|number_of|out|output)?_?(class(es)?|cls|labels|categories|phases)_?(num|count)?",
    re.IGNORECASE,
)
_WANTS_ONE_CHANNEL = "to have 1 channels, but got 3"
"""If torch says this of a network that fails on grey too, the fault on grey is the one to name."""
TRIAL_CLASS_COUNTS = (3, 5)
MOST_FINAL_CALLS = 4


def fit_to_data(network: Network, shape: list[int], classes: int) -> Network:
    """Find its adaptation, and its channels: three, or one if the user's network fails on three.

    Raises BadInput if no adaptation lets the network train on this data.
    """
    try:
        return _Fitting(network.model_copy(update={"channels": 3}), shape, classes).run()
    except BadInput as error:
        if ".py:" not in network.model:
            raise
        try:
            return _Fitting(network.model_copy(update={"channels": 1}), shape, classes).run()
        except BadInput:
            if _WANTS_ONE_CHANNEL in str(error.__cause__):
                raise
        raise


class _Fitting:
    def __init__(self, network: Network, shape: list[int], classes: int) -> None:
        shape = network.input_shape(shape)
        self._network, self._shape, self._classes = network, shape, classes
        self._name = short_name(network.model)
        self._logits = logits_shape(network, shape, classes)
        # No axis of the logits is as long as the batch, so that none can be taken for it.
        self._batch = random_batch(shape, next(n for n in (2, 3, 4) if n not in self._logits))
        self._found = Adaptation()
        self._model: nn.Module
        self._traced: dict[Mode, dict[int | str | None, Output]] = {}

    def run(self) -> Network:
        self._build(self._class_argument() if ".py:" in self._name else None)
        self._fit_classifier()
        self._choose_outputs()
        self._skip_final_calls()
        self._fit_shape()
        self._check_training()
        self._check_for_probabilities()
        return self._network.model_copy(update={"adaptation": self._found})

    def _build(self, class_argument: str | None) -> None:
        """Build the network for the first time, and see whether its code loads weights."""
        load = nn.Module.load_state_dict
        loaded: list[Tensor] = []

        def watched(module: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
            # With assign=True the network takes over the tensors, so only copies stay foreign.
            tensors = [x for x in state_dict.values() if isinstance(x, Tensor)]
            loaded.extend(x.clone() if kwargs.get("assign") else x for x in tensors)
            return load(module, state_dict, *args, **kwargs)

        with mock.patch.object(nn.Module, "load_state_dict", watched):
            self._adopt(class_argument=class_argument)
        # Copying one part of the network to another, as for a moving average, brings no weights.
        own = {x.data_ptr() for x in self._model.state_dict().values() if isinstance(x, Tensor)}
        self._found.loads_weights = any(x.data_ptr() not in own for x in loaded)

    def _adopt(self, **changes: object) -> None:
        self._found = self._found.model_copy(update=changes)
        network = self._network.model_copy(update={"adaptation": self._found})
        self._model = build_stock(network, self._shape, self._classes)
        self._traced.clear()

    @contextmanager
    def _running(self, mode: Mode, batch: Tensor) -> Iterator[None]:
        self._model.train(mode == "training")
        try:
            yield
        except Exception as error:
            where = f"in {mode} on input of shape {list(batch.shape)}"
            advice = "; mend it, or try another data.size" if mode == "evaluation" else ""
            if self._found.classifiers:
                advice = "; give it an argument num_classes"
                where += f", with {self._found.classifiers[0]} rebuilt for {self._classes} classes"
            raise BadInput(
                f"{self._name} fails {where} ({describe_error(error)}){advice}. It must return "
                f"logits of shape {self._expected()}"
            ) from error

    def _outputs(self, mode: Mode) -> dict[int | str | None, Output]:
        if mode not in self._traced:
            known = self._model.state_dict()
            with self._running(mode, self._batch):
                self._traced[mode] = trace_outputs(self._model, self._batch)
            if created := [name for name in self._model.state_dict() if name not in known]:
                raise BadInput(
                    f"{self._name} creates {created[0]} in its first call, so its trained weights "
                    "could not be loaded; create it in __init__, or use nn.LazyLinear or its like"
                )
        if not self._traced[mode]:
            raise BadInput(f"{self._name} returns no tensor in {mode}; return {self._expected()}")
        return self._traced[mode]

    def _expected(self) -> str:
        return f"[batch, {', '.join(map(str, self._logits))}]"

    def _fits(self, logits: Tensor) -> bool:
        sizes = [len(self._batch), *self._logits]
        return [n for n in logits.shape if n != 1] == [n for n in sizes if n != 1]

    def _class_argument(self) -> str | None:
        """Find the argument for the number of classes, by name or by its effect on the output."""
        parameters = [
            each
            for each in inspect.signature(find_user_code(self._network.model)).parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        required = [each.name for each in parameters if each.default is each.empty]
        counts = [each.name for each in parameters if type(each.default) in (int, type(None))]
        named = [name for name in required + counts if NAMES_THE_CLASSES.fullmatch(name)]
        tried = required if len(required) == 1 else [] if required else counts
        found = named[0] if len(named) == 1 else next(filter(self._counts_classes, tried), None)
        if others := [name for name in required if name != found]:
            raise BadInput(
                f"{self._name} needs a value for {', '.join(others)}, but hsx gives only the "
                "number of classes, to an argument such as num_classes; give the others defaults"
            )
        return found

    def _counts_classes(self, argument: str) -> bool:
        widths, weights = [], []
        with suppress(Exception):
            for count in TRIAL_CLASS_COUNTS:
                model = call_user_code(self._network.model, {argument: count}).eval()
                outputs = trace_outputs(model, self._batch[:1].expand(2, *self._shape)).values()
                widths.append(any(count in output.tensor.shape[1:] for output in outputs))
                weights.append([(name, x.shape) for name, x in model.state_dict().items()])
            parameter = inspect.signature(find_user_code(self._network.model)).parameters[argument]
            is_ignored = weights[0] == weights[1] and parameter.default is parameter.empty
            return all(widths) or is_ignored
        return False

    def _fit_classifier(self) -> None:
        """Rebuild the last layers of the user's network if it has other classes than the data."""
        outputs = list(self._outputs("evaluation").values())
        fitting = [x for x in outputs if self._classes in x.tensor.shape[1:]]
        if ".py:" not in self._name or (fitting and self._found.class_argument):
            return
        likely = likeliest_logits([x for x in outputs if x in fitting or self._ends_in_linear(x)])
        if not likely or any(x in fitting for x in likely):
            return
        if len(likely) > 1 or (fitting and not likely[0].is_named_as_logits):
            raise self._unclear_logits("evaluation", fitting + likely)
        self._adopt(classifiers=sorted(likely[0].layers))

    def _ends_in_linear(self, output: Output) -> bool:
        layers = [self._model.get_submodule(name) for name in output.layers]
        width = (*output.tensor.shape[1:], 1)[0]
        return {getattr(layer, "out_features", None) for layer in layers} == {width}

    def _choose_outputs(self) -> None:
        """Training must use the output that comes from the layers that evaluation uses."""
        chosen: dict[Mode, int | str] = {}
        layers = None
        for mode in ("evaluation", "training"):
            outputs = self._outputs(mode).values()
            fitting = [x for x in outputs if self._fits(x.tensor)]
            if not fitting:
                raise self._wrong_shape(mode, [x.tensor for x in outputs])
            logits, *others = likeliest_logits(
                [x for x in fitting if x.layers == layers] or fitting
            )
            if others:
                raise self._unclear_logits(mode, [logits, *others])
            self._check_registered(logits.weights)
            layers = logits.layers
            if logits.key is not None:
                chosen[mode] = logits.key
        if chosen:
            self._adopt(outputs=chosen)

    def _unclear_logits(self, mode: Mode, outputs: list[Output]) -> BadInput:
        return BadInput(
            f"{self._name} returns several things in {mode}, and each of "
            f"{' and '.join(f'output[{x.key!r}]' for x in outputs)} could be the logits; "
            'return the logits alone, or in a dict under the key "logits"'
        )

    def _check_registered(self, weights: frozenset[Tensor]) -> None:
        if strays := [x for x in weights.difference(self._model.parameters()) if x.requires_grad]:
            raise BadInput(
                f"{self._name} uses a weight of shape {list(max(strays, key=torch.numel).shape)} "
                "that is not among its parameters, so it would be neither trained nor saved; "
                "create layers in __init__, and keep them in an nn.ModuleList, not a plain list"
            )

    def _wrong_shape(self, mode: Mode, returned: list[Tensor]) -> BadInput:
        shapes = " and ".join(str(list(tensor.shape)) for tensor in returned)
        message = (
            f"{self._name} must return logits of shape {self._expected()}, but in {mode} it "
            f"returns {shapes} for input of shape {list(self._batch.shape)}"
        )
        sizes = [n for n in returned[0].shape[1:] if n != 1]
        if len(self._shape) == 4:
            frames = self._shape[1]
            if sizes == [self._classes]:
                return BadInput(f'{message}. That is one label a clip: set phases.head = "clip"')
            if sizes == [self._classes, frames]:
                return BadInput(f'{message}. That is one label a frame: set phases.head = "frame"')
            if sizes == [frames, self._classes]:
                return BadInput(f"{message}. Put the classes before the frames: .transpose(1, 2)")
        if self._classes not in sizes and not self._found.class_argument:
            return BadInput(f"{message}. Give it an argument num_classes")
        return BadInput(message)

    def _skip_final_calls(self) -> None:
        for _ in range(MOST_FINAL_CALLS):
            modes: tuple[Mode, ...] = ("training", "evaluation")
            finals = [final for mode in modes if (final := self._outputs(mode)[None].final)]
            if not finals:
                return
            # A call that is skipped already is no longer counted, though it is still made.
            calls = {(x.owner, x.function, x.mode): x.calls for x in self._found.skipped}
            again = [
                x.model_copy(update={"calls": calls.get((x.owner, x.function, x.mode), x.calls)})
                for x in finals
            ]
            self._adopt(skipped=[*self._found.skipped, *again])

    def _fit_shape(self) -> None:
        shapes = [self._outputs(mode)[None].tensor.shape[1:] for mode in ("training", "evaluation")]
        try:
            with torch.no_grad():
                shapes.append(self._model.eval()(self._batch[:1].clone()).shape[1:])
        except Exception:
            self._adopt(pads=True)
        if any(list(shape) != self._logits for shape in shapes):
            self._adopt(reshapes=True)
        if self._logits[1:] == [self._classes]:
            self._check_the_order_of_equal_axes()

    def _check_the_order_of_equal_axes(self) -> None:
        """With as many frames as classes, only a longer clip shows which axis is which."""
        channels, frames, *sides = self._shape
        longer = random_batch([channels, 2 * frames, *sides], len(self._batch))
        network = self._network.model_copy(
            update={"adaptation": self._found.model_copy(update={"reshapes": False})}
        )
        try:
            with torch.no_grad():
                logits = build_stock(network, self._shape, self._classes).eval()(longer)
        except Exception:
            return
        if logits.shape[1] != self._classes:
            raise self._wrong_shape("evaluation", [logits])

    def _check_training(self) -> None:
        targets = torch.zeros(len(self._batch), *self._logits[1:], dtype=torch.long)
        with self._running("training", self._batch), torch.enable_grad():
            functional.cross_entropy(self._model(self._batch.clone()), targets).backward()

    @torch.no_grad()
    def _check_for_probabilities(self) -> None:
        """Refuse outputs that stay between 0 and 1 however large the last layers' weights are."""
        for mode in ("training", "evaluation"):
            layers = self._outputs(mode)[None].layers
            weights = [x for name in layers for x in self._model.get_submodule(name).parameters()]
            for weight in weights:
                weight.normal_(std=10)
            results = []
            for _ in range(2):
                results.append(self._model.train(mode == "training")(self._batch.clone()))
                for weight in weights:
                    weight.neg_()
            low, high = torch.cat(results).aminmax()
            if weights and low >= 0 and 0 < high <= 1.001:
                raise BadInput(
                    f"{self._name} returns probabilities in {mode}, but the loss needs logits, and "
                    "hsx finds no single final softmax or sigmoid to skip; return the logits"
                )
