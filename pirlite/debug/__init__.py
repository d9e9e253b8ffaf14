"""Tools for looking into a program: its values, time and picture, and the pass that broke it."""
