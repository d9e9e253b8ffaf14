"""Passes edit a program in place. Lowering, which also lives here, makes a new program."""
