"""Engines: other runtimes, to which an engine op hands its work."""

from pirlite.engines.fake_cpu import FakeEngine
from pirlite.engines.interface import register_engine

register_engine(FakeEngine())
