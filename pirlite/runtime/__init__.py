"""This package holds what running a program needs, with no IR and no compiler.

It imports no other part of pirlite. Nor does it import attrs, which would take a tenth of the time
of a start from the cache.
"""
