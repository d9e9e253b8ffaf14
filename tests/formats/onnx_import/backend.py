"""pirlite behind ONNX's backend interface, through which ONNX's own tests run a model."""

import numpy as np
import onnx
from onnx.backend import base

import pirlite as pl


def as_array(item):
    is_proto = isinstance(item, onnx.TensorProto)
    return onnx.numpy_helper.to_array(item) if is_proto else np.asarray(item)


class Prepared(base.BackendRep):
    def __init__(self, compiled):
        self.compiled = compiled

    def run(self, inputs):
        feeds = dict(zip(self.compiled.inputs, map(as_array, inputs), strict=True))
        return tuple(self.compiled(feeds).values())


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model, device="CPU", **options):
        return Prepared(pl.compile(pl.load(model), **options))

    @classmethod
    def supports_device(cls, device):
        return device == "CPU"
