"""Networks for 3 x 4 x 4 input, written in the ways that people write them."""

from collections import namedtuple
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional


class Plain(nn.Module):
    """Its head is declared first. Each subclass has the same weights, and ends in its own way."""

    def __init__(self, classes):
        super().__init__()
        self.head = nn.Linear(9, classes)
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(48, 9), nn.BatchNorm1d(9), nn.ReLU())
        self.softmax, self.sigmoid = nn.Softmax(1), nn.Sigmoid()

    def forward(self, x):
        hidden = self.body(x)
        gates = self.sigmoid(hidden) * hidden.softmax(1)
        return self.end(self.head(hidden * gates), hidden)

    def end(self, logits, hidden):
        return logits


def ending(end):
    return type("Ending", (Plain,), {"end": end})


softmax_module = ending(lambda self, x, _: self.softmax(x))
softmax_call = ending(lambda self, x, _: functional.softmax(x, dim=1))
softmax_in_evaluation = ending(lambda self, x, _: x if self.training else x.softmax(1))
softmax_then_mean = ending(lambda self, x, _: x[..., None].softmax(1).mean(2))
softmax_twice = ending(lambda self, x, _: x.softmax(1).softmax(1))
shared_sigmoid = ending(lambda self, x, _: self.sigmoid(x))
sigmoid_call = ending(lambda self, x, _: torch.sigmoid(x))
tuple_in_training = ending(lambda self, x, _: (x, x / 2) if self.training else x)
features_first = ending(lambda self, x, hidden: (hidden, x))
auxiliary_first = ending(lambda self, x, h: (h[:, : x.shape[1]], x) if self.training else x)
in_a_dict = ending(lambda self, x, _: {"probabilities": x.softmax(1), "logits": x})
in_an_object = ending(lambda self, x, _: SimpleNamespace(loss=None, logits=x))
squeezed = ending(lambda self, x, _: x.squeeze())
squeezed_inside = ending(lambda self, x, _: x.squeeze().softmax(1))
with_pixel_axes = ending(lambda self, x, _: x[..., None, None])
normalised_first = ending(lambda self, x, _: (functional.normalize(x), x))

softmax_by_formula = ending(lambda self, x, _: x.exp() / x.exp().sum(1, keepdim=True))
sigmoid_by_formula = ending(lambda self, x, _: 1 / (1 + (-x).exp()))
labels_only = ending(lambda self, x, _: x.argmax(1))
detached = ending(lambda self, x, _: x.detach())
fails_in_training = ending(lambda self, x, _: x.view(7, 7) if self.training else x)


def mlp(width, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(48, width), nn.ReLU(), nn.Linear(width, classes))


def with_options(width=32, num_classes=10):
    return mlp(width, num_classes)


def keyword_only(pretrained=False, *, n_classes):
    assert pretrained is False
    return mlp(32, n_classes)


def oddly_named(w=32, k=10):
    return mlp(w, k)


def without_classes(width=32):
    return mlp(width, 1000)


def binary():
    return nn.Sequential(*mlp(32, 1), nn.Sigmoid())


def needs_a_width(width):
    return mlp(width, 10)


def head_first():
    return Plain(1000)


def loading(classes):
    model = mlp(32, classes)
    model[1].load_state_dict({"weight": torch.ones(32, 48), "bias": torch.ones(32)})
    return model


def assigning(classes):
    model = mlp(32, classes)
    model[1].load_state_dict({"bias": torch.ones(32)}, strict=False, assign=True)
    return model


def with_a_copy(classes):
    model = Plain(classes)
    model.average = nn.Linear(9, classes)
    model.average.load_state_dict(model.head.state_dict())
    return model


def lazy(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(32), nn.ReLU(), nn.LazyLinear(classes))


class Heads(nn.Module):
    """`fc` gives the logits from an embedding, and `side` is a head beside it."""

    def __init__(self, classes, width=7):
        super().__init__()
        self.embed, self.side = nn.Linear(48, width), nn.Linear(48, classes)
        self.fc = nn.Linear(width, classes)

    def forward(self, x):
        embedding = self.embed(x.flatten(1))
        return self.end(self.fc(embedding), embedding, self.side(x.flatten(1)))


def heads(end, fixed=()):
    kind = type("Heads", (Heads,), {"end": staticmethod(end)})
    return (lambda: kind(*fixed)) if fixed else kind


Pair = namedtuple("Pair", "early logits")
aux_and_main = heads(lambda x, _, side: {"aux": side, "main": x})
aux_and_other = heads(lambda x, _, side: {"aux_logits": side, "y": x})
named_tuple = heads(lambda x, _, side: Pair(side, x))
embedding_first = heads(lambda x, embedding, _: (functional.normalize(embedding), x))
fixed_embedding_first = heads(lambda x, embedding, _: (embedding, x), fixed=(100, 32))
fixed_but_named = heads(lambda x, embedding, _: {"z": embedding, "logits": x}, fixed=(100, 7))
two_heads = heads(lambda x, _, side: (side, x))
two_fixed_heads = heads(lambda x, _, side: (side, x), fixed=(100, 32))
fixed_with_a_fitting_embedding = heads(lambda x, embedding, _: (embedding, x), fixed=(100, 7))


class PlainList(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.layers, self.fc = [nn.Linear(48, 9)], nn.Linear(9, classes)

    def forward(self, x):
        return self.fc(self.layers[0](x.flatten(1)))


class MadeInForward(nn.Module):
    def forward(self, x):
        if not hasattr(self, "fc"):
            self.fc = nn.Linear(48, 100)
        return self.fc(x.flatten(1))


def made_in_forward():
    return MadeInForward()


class ClipLabels(nn.Module):
    """For clips of 3 x T x 4 x 4."""

    def __init__(self, classes):
        super().__init__()
        self.conv = nn.Conv3d(3, classes, (1, 4, 4))

    def forward(self, x):
        return self.end(self.conv(x).flatten(2))

    def end(self, logits):
        return logits.mean(2)


class FrameLabels(ClipLabels):
    def end(self, logits):
        return logits


class FramesFirst(ClipLabels):
    def end(self, logits):
        return logits.transpose(1, 2)
