"""This package reads the `.pdmodel` and `__model__` files of Paddle 1 and 2."""
