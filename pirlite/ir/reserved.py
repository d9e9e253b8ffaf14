"""This module lists the op names that a user's op may not take.

The compiler knows these ops by name. The list never grows: users add the Paddle ops that pirlite
lacks, and their code must go on working once pirlite has those ops too.
"""

_PD_OPS = """
abs acos acosh add add_n addmm all amax amin any arange argmax argmin argsort array_length array_pop
array_read array_to_tensor array_write_ asin asinh assign assign_value atan atan2 atanh batch_norm
bernoulli bicubic_interp bilinear_interp bitwise_and bitwise_not bitwise_or bitwise_xor bmm
broadcast_tensors cast ceil celu channel_shuffle clip concat conv2d conv2d_transpose conv3d
conv3d_transpose cos cosh create_array cumprod cumsum data depthwise_conv2d
depthwise_conv2d_transpose divide dot dropout einsum elementwise_pow elu embedding equal erf exp
expand expand_as expm1 eye fetch flatten flip floor floor_divide fmax fmin full full_int_array
full_like full_with_tensor fusion_group gather gather_nd gaussian gelu greater_equal greater_than
grid_sample group_norm hardshrink hardsigmoid hardswish hardtanh if increment index_add index_put
index_sample index_select instance_norm isclose isfinite isinf isnan layer_norm leaky_relu lerp
less_equal less_than linear_interp linspace log log10 log1p log2 log_softmax logical_and logical_not
logical_or logical_xor logit logsigmoid logsumexp masked_fill masked_select matmul max
max_pool2d_with_index max_pool3d_with_index maximum mean meshgrid min minimum mish multiclass_nms3
multiply nearest_interp nonzero not_equal numel one_hot p_norm pad pad3d pixel_shuffle
pixel_unshuffle pool2d pool3d pow prelu print prod put_along_axis randint randperm reciprocal relu
relu6 remainder repeat_interleave repeat_interleave_with_tensor_index reshape rnn roi_align roll
round rsqrt scale scatter scatter_nd_add selu sequence_mask set_value set_value_with_tensor shape
shape64 sigmoid sign silu sin sinh slice softmax softplus softshrink softsign split split_with_num
sqrt square squeeze stack strided_slice subtract sum swish take_along_axis tan tanh tanh_shrink
thresholded_relu tile topk transpose tril trilinear_interp triu trunc unbind unfold uniform unique
unsqueeze unstack where while
"""
_RESERVED = frozenset(f"pd_op.{name}" for name in _PD_OPS.split())


def is_reserved(built_in_name: str) -> bool:
    return built_in_name in _RESERVED or not built_in_name.startswith(("pd_op.", "pirlite."))
