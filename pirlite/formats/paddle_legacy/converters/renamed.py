"""This module registers the legacy ops that differ from a `pd_op` op only in names and defaults."""

from pirlite.formats.paddle_legacy.renaming import renames

# Elementwise.

renames("abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log10 log1p")
renames("log2 reciprocal rsqrt sign sin sinh sqrt square tan tanh trunc lerp where")
renames("logical_not bitwise_not bitwise_and bitwise_or bitwise_xor")
renames("celu elu gelu logsigmoid relu selu sigmoid silu softplus softsign tanh_shrink")
renames("rrelu stanh thresholded_relu")
renames("atan2", x="X1", y="X2")
renames("brelu", "hardtanh", defaults={"t_min": 0, "t_max": 24})
renames("cast", dtype="out_dtype")
renames("clip")
renames("hard_sigmoid", "hardsigmoid", defaults={"slope": 0.2})
renames("increment", value="step")
renames("isfinite_v2", "isfinite")
renames("isinf_v2", "isinf")
renames("isnan_v2", "isnan")
renames("leaky_relu", negative_slope="alpha", defaults={"negative_slope": 0.02})
renames("logit", defaults={"eps": 1e-6})
renames("mish", **{"lambda": "threshold"})  # type: ignore[arg-type]
renames("prelu")
renames("softshrink", threshold="lambda")
renames("sum", "add_n", inputs="X")

# Along axes.

renames("arg_max", "argmax")
renames("arg_min", "argmin")
renames("argsort", gives="Out Indices")
renames("cumprod cumsum log_softmax p_norm")
renames("logsumexp", defaults={"axis": [0]})
renames("mean")
renames("softmax", ignoring="data_format")
renames("top_k top_k_v2", "topk", gives="Out Indices")

# Products and layers.

renames("addmm", alpha="Alpha", beta="Beta")
renames("bmm dot")
renames("einsum", x="Operands")
renames("matmul_v2", "matmul", transpose_x="trans_x", transpose_y="trans_y")
renames(
    "conv2d conv3d depthwise_conv2d conv2d_transpose conv3d_transpose depthwise_conv2d_transpose",
    x="Input",
    gives="Output",
)
renames("batch_norm sync_batch_norm", "batch_norm", data_format="data_layout", gives="Y")
renames("group_norm", data_format="data_layout", gives="Y")
renames("instance_norm", gives="Y")
renames("layer_norm", gives="Y", defaults={"begin_norm_axis": 1})
renames(
    "dropout",
    p="dropout_prob",
    mode="dropout_implementation",
    defaults={"mode": "downgrade_in_infer"},
)
renames("rnn", x="Input", gives="Out State")
renames("affine_grid", input="Theta", gives="Output")
renames("bilinear_tensor_product", "bilinear")
renames("gather_tree maxout spectral_norm temporal_shift")
renames(
    "viterbi_decode",
    potentials="Input",
    transition_params="Transition",
    lengths="Length",
    gives="Scores Path",
)
renames("unpool", padding="paddings", ignoring="unpooling_type")
renames("unpool3d", ignoring="unpooling_type")
renames("grid_sampler", "grid_sample", gives="Output")
renames("max_pool2d_with_index max_pool3d_with_index", kernel_size="ksize", gives="Out Mask")

# Shapes and movement.

renames("broadcast_tensors", input="X")
renames("channel_shuffle flip pixel_shuffle pixel_unshuffle")
renames("concat", axis="AxisTensor axis")
renames(
    "crop_tensor",
    "crop",
    shape="ShapeTensor[] Shape shape",
    offsets="OffsetsTensor[] Offsets offsets",
)
renames("expand", "tile", repeat_times="expand_times_tensor[] ExpandTimes expand_times")
renames("expand_as_v2", "expand_as")
renames("expand_v2", "expand", shape="Shape expand_shapes_tensor[] shape")
renames("flatten_contiguous_range", "flatten", defaults={"start_axis": 1, "stop_axis": 1})
renames("meshgrid", inputs="X")
renames("pad")
renames("pad3d", pad_value="value")
renames("reshape reshape2", "reshape", shape="ShapeTensor[] Shape shape", defaults={"shape": []})
renames("reverse", "flip")
renames("roll", shifts="ShiftsTensor shifts")
renames("shape", x="Input")
renames("shuffle_channel", "channel_shuffle", groups="group")
renames("size", "numel", x="Input")
renames("fold stack unfold", gives="Y")
renames("tile", repeat_times="RepeatTimes repeat_times_tensor[] repeat_times")
renames("transpose transpose2", "transpose", perm="axis", ignoring="data_format")
renames("unsqueeze unsqueeze2", "unsqueeze", axis="AxesTensor AxesTensorList[] axes")
renames("unstack", gives="Y")

# Indexing.

renames("gather", ignoring="overwrite")
renames("gather_nd index_add index_sample scatter_nd_add")
renames("index_put", gives="out")
renames("index_select", axis="dim")
renames("masked_select", gives="Y")
renames("scatter", index="Ids")
renames("sequence_mask", max_len="MaxLenTensor maxlen", gives="Y")
renames("take_along_axis", arr="Input", indices="Index", axis="Axis", gives="Result")
renames(
    "put_along_axis",
    arr="Input",
    indices="Index",
    values="Value",
    axis="Axis",
    reduce="Reduce",
    include_self="Include_self",
    gives="Result",
)
renames("where_index", "nonzero")

# New tensors.

_SHAPE = "ShapeTensor ShapeTensorList[] shape"
renames("bernoulli eye multinomial")
renames("empty", "full_with_tensor", shape=_SHAPE, defaults={"value": 0})
renames("fill_any_like fill_zeros_like", "full_like", defaults={"value": 0})
renames("gaussian_random", "gaussian", shape=_SHAPE)
renames("linspace", number="Num")
renames("randint", shape=_SHAPE, ignoring="seed")
renames("randperm", ignoring="seed")

# Effects.

renames("assert", gives="")
renames("print", x="In")

# Statistics, linear algebra and signals.

renames("angle as_complex as_real conj digamma erfinv imag lgamma real")
renames("bincount dist equal_all is_empty kron logcumsumexp mv searchsorted")
renames("cholesky multi_dot solve triangular_solve")
renames("complex", real="X", imag="Y")
renames("cross", axis="dim")
renames("cummax cummin", gives="out indices")
renames("determinant", "det", x="Input")
renames("diag_embed")
renames("diag_v2", "diag")
renames("diagonal trace", x="Input")
renames("eigvalsh", uplo="UPLO", gives="Eigenvalues")
renames("fft_c2c fft_c2r fft_r2c frame overlap_add")
renames("histogram", input="X")
renames("inverse", x="Input", gives="Output")
renames("kthvalue mode", gives="Out Indices")
renames("nanmedian", gives="Out MedianIndex")
renames("slogdeterminant", "slogdet", x="Input")
renames("svd", gives="U S VH")
renames("unique_consecutive", gives="Out Index Counts")
renames("tril_indices triu_indices", gives="out")
