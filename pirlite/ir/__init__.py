"""The IR: types, attributes, ops, programs, their text form and the verifier."""
