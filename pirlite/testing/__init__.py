"""Tools for finding faults and keeping them out."""

UPDATE_FLAG = "--update-golden"
