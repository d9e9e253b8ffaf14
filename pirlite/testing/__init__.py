"""Tools for finding faults and keeping them out."""

UPDATE_FLAG = "--update-golden"
FORCE_FLAG = "--pirlite-force-golden"
