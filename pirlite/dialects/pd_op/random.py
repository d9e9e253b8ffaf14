"""These ops draw random numbers. They have an effect, so each draws on every call, in order."""

from typing import ClassVar

import numpy as np

from pirlite.dialects.samples import Samples
from pirlite.ir.attributes import DTypeName, Float32
from pirlite.ir.fields import Argument, IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import expect_float, expect_number
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT64, INT64, Array, fitted
from pirlite.runtime.errors import expect
from pirlite.runtime.random_stream import generator_for
from pirlite.runtime.tensor_type import TensorType


class Random(Op):
    HAS_EFFECT: ClassVar[bool] = True

    def generator(self) -> np.random.Generator:
        return generator_for(self.settings.get("seed"))


class Uniform(Random, name="pd_op.uniform"):
    """Uniformly distributed numbers, from `min` up to, but not including, `max`."""

    shape: IntList
    min: Argument[float] = 0.0
    max: Argument[float] = 1.0
    dtype: DTypeName = "float32"
    seed: int = 0

    def infer(self) -> TensorType:
        expect_float(type := TensorType(self.shape, self.dtype))
        return type

    def reference(self) -> Array:
        fractions = self.generator().random(self.infer().sizes)
        drawn = np.asarray(self.min + fractions * (self.max - self.min)).astype(self.dtype)
        low, high = np.array([self.min, self.max]).astype(self.dtype)
        return np.where(drawn == high, low, drawn)  # rounding must not reach the open end

    @staticmethod
    def samples() -> Samples:
        yield {"shape": [2, 3], "min": -1, "seed": 7}


class Gaussian(Random, name="pd_op.gaussian"):
    """Normally distributed numbers."""

    shape: IntList
    mean: Float32 = 0.0
    std: Float32 = 1.0
    seed: int = 0
    dtype: DTypeName = "float32"

    def infer(self) -> TensorType:
        expect_float(type := TensorType(self.shape, self.dtype))
        return type

    def reference(self) -> Array:
        drawn = self.generator().standard_normal(self.infer().sizes)
        return np.asarray(drawn * self.std + self.mean).astype(self.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"shape": [2, 3], "mean": 5, "seed": 7}


class Randint(Random, name="pd_op.randint"):
    """Uniformly distributed integers, from `low` up to, but not including, `high`."""

    low: int
    high: int
    shape: IntList
    dtype: DTypeName = "int64"

    def infer(self) -> TensorType:
        expect(self.low < self.high, "low to be below high", f"{self.low} and {self.high}")
        expect(np.dtype(self.dtype).kind in "iu", "an integer dtype", self.dtype)
        fitted([self.low, self.high - 1], np.dtype(self.dtype))
        return TensorType(self.shape, self.dtype)

    def reference(self) -> Array:
        drawn = self.generator().integers(self.low, self.high, self.infer().sizes)
        return np.asarray(drawn, self.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"low": -2, "high": 9, "shape": [2, 3]}


class Randperm(Random, name="pd_op.randperm"):
    """The integers from 0 to n - 1, in random order."""

    n: int
    dtype: DTypeName = "int64"

    def infer(self) -> TensorType:
        expect_number(type := TensorType([self.n], self.dtype))
        fitted(max(self.n - 1, 0), type.dtype)
        return type

    def reference(self) -> Array:
        return self.generator().permutation(self.n).astype(self.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"n": 6}


class Bernoulli(Random, name="pd_op.bernoulli"):
    """1 with the probability that x gives, and otherwise 0."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        return x

    def reference(self, x: Array) -> Array:
        chances = x.astype(FLOAT64)
        expect(((chances >= 0) & (chances <= 1)).all(), "probabilities from 0 to 1", "others")
        return np.asarray(self.generator().random(x.shape) < chances).astype(x.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [0.0, 0.5, 1.0]}


class Multinomial(Random, name="pd_op.multinomial"):
    """Draws `num_samples` indices into each row of x, with the row's elements as weights."""

    x: Value
    num_samples: Argument[int] = 1
    replacement: bool = False

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        expect(x.rank in (1, 2), "an input of rank 1 or 2", x)
        count = self.num_samples
        expect(count is None or ensured(count > 0), "a positive num_samples", count)
        return TensorType((*x.shape[:-1], count), INT64)

    def reference(self, x: Array) -> Array:
        rows, count = np.atleast_2d(x).astype(FLOAT64), self.num_samples
        expect((np.isfinite(rows) & (rows >= 0)).all(), "finite weights of 0 or more", "others")
        least, possible = 1 if self.replacement else count, (rows > 0).sum(1)
        expect((possible >= least).all(), f"at least {least} positive weights a row", "fewer")
        drawn, generator = np.empty((len(rows), count), INT64), self.generator()
        for own, row in zip(drawn, rows, strict=True):
            if self.replacement:
                shares = row / row.max()  # or their sum might overflow
                own[:] = generator.choice(len(row), count, p=shares / shares.sum())
            else:  # the earliest of exponential waiting times, with each weight as the rate
                times = np.log(generator.exponential(size=len(row))) - np.log(row)
                own[:] = np.argsort(times)[:count]
        return drawn.reshape(*x.shape[:-1], count)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [[0.0, 0.5, 2.0], [1.0, 1.0, 1.0]], "num_samples": 2}
