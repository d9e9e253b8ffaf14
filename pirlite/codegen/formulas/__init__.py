"""The description of a fused kernel, for any target: what it computes, and how it walks memory."""
