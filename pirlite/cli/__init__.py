"""This package implements the `pirlite` command."""
