"""How long work makes itself seen: on a timeline, and on a terminal."""
