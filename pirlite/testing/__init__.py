"""The testing tools are golden files, random programs and the conformance suite for devices."""

UPDATE_FLAG = "--update-golden"
FORCE_FLAG = "--pirlite-force-golden"
