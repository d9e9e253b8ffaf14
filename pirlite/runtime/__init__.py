"""What running a program needs, with no IR and no compiler. It imports nothing else of pirlite."""
