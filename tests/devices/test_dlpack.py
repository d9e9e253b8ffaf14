"""DLPack's version and flags."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.devices import dlpack
from tests.support import noise, program_of


class Altered:
    """Another library's tensor, whose capsule has other values in some fields."""

    def __init__(self, tensor, **fields):
        self.tensor, self.fields, self.__dlpack_device__ = tensor, fields, tensor.__dlpack_device__

    def __dlpack__(self, **options):
        capsule = self.tensor.__dlpack__(**options)
        for name, value in self.fields.items():
            setattr(dlpack._contents_of(capsule)[1], name, value)
        return capsule


def flags_of(tensor, **options):
    shared = dlpack.shared_by(capsule := tensor.__dlpack__(max_version=(1, 0), **options))
    return capsule and (shared.is_read_only, shared.is_copy)


def test_only_a_later_minor_version_is_read():
    run, x = pl.compile(program_of(lambda b, x: x, x=[2]), opt=0), noise(2)
    np.testing.assert_array_equal(run({"x": Altered(x, minor=99)})["y0"], x)
    with pytest.raises(pl.PirliteError, match="'x': expected DLPack's version 1, found version 2"):
        run({"x": Altered(x, major=2)})


def test_what_is_no_capsule_is_refused():
    (broken := Altered(noise(2))).__dlpack__ = lambda **_: "text"
    with pytest.raises(pl.PirliteError, match="expected a DLPack capsule"):
        pl.to_place(broken, "cpu")


def test_a_copy_says_that_it_is_one(place):
    there = pl.to_place(noise(2), place)
    assert flags_of(there) == flags_of(there, copy=False) == (False, False)
    assert flags_of(there, copy=True) == flags_of(there, dl_device=(1, 0)) == (False, True)
    with pytest.raises(BufferError, match="without a copy"):
        there.__dlpack__(dl_device=(1, 0), copy=False)


def test_a_producer_s_copy_is_read_where_it_lies(place):
    there = pl.to_place(x := noise(2), place)
    (moved := Altered(there)).__dlpack__ = lambda **options: there.__dlpack__(
        **options, dl_device=(1, 0)
    )
    np.testing.assert_array_equal(pl.to_place(moved, "cpu"), x)


def test_nobody_gets_to_write_a_read_only_tensor(place):
    there = pl.to_place(noise(2), place)
    borrowed = pl.to_place(Altered(there, flags=1), place)
    assert borrowed.buffer == there.buffer
    assert flags_of(borrowed) == (False, True)
    with pytest.raises(BufferError, match="without a copy"):
        borrowed.__dlpack__(copy=False)
