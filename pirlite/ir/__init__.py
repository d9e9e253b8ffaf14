"""This package defines the IR: types, attributes, ops, programs, their text and the verifier."""
