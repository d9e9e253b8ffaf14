"""This package describes a fused kernel for any target: its formula, and its loops over memory."""
