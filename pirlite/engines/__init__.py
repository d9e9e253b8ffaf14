"""Engines: other runtimes, to which an engine op hands its work."""
