"""This module lists the built-in ops that accept complex operands or results.

An op on complex numbers runs its NumPy reference kernel on the host. It is not fused, canonicalised
or partitioned.
"""

_FAMILIES = (
    # Structure.
    "data fetch parameter set_parameter shadow_output shadow_feed shadow_feed_tensors print",
    "combine if while yield create_array array_write_ array_read array_pop array_length",
    "array_to_tensor shape shape64 numel is_empty",
    # The debugging tools look at values through these.
    "tap valve",
    # Making complex numbers, and taking them apart.
    "full full_like full_with_tensor assign_value assign cast",
    "complex as_complex as_real real imag conj abs angle",
    # Arithmetic.
    "add add_n subtract multiply divide scale square reciprocal sqrt pow elementwise_pow",
    "exp log sin cos tanh equal not_equal isnan isinf isfinite where masked_fill",
    "sum mean prod cumsum cumprod trace",
    "matmul bmm dot mv einsum kron inverse det slogdet solve triangular_solve svd eigvalsh",
    "fft_c2c fft_c2r fft_r2c frame overlap_add",
    # Movement.
    "reshape flatten squeeze unsqueeze transpose slice strided_slice",
    "set_value set_value_with_tensor concat stack split split_with_num unbind unstack",
    "broadcast_tensors expand expand_as tile repeat_interleave flip roll tril triu pad pad3d",
    "gather gather_nd index_select index_sample take_along_axis masked_select embedding",
    "crop index_put diag diag_embed diagonal",
)
COMPLEX_OPS = frozenset(" ".join(_FAMILIES).split())
"""The ops' names without the dialect, since lowering changes only the dialect."""
