"""What running a program needs, with no IR and no compiler.

It imports nothing else of pirlite, and not attrs, which would take a tenth of a warm start.
"""
