"""Tools for finding faults and keeping them out."""
