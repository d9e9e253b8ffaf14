"""This package has the engines: other runtimes, to which an engine op hands its work."""
