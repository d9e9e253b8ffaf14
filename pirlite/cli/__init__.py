"""The `pirlite` command."""
