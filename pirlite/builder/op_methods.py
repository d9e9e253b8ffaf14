"""This module lists the builder methods that are generated from op classes."""

from pirlite.builder.methods import in_place, one, several
from pirlite.dialects import builtin, code_pool, composites, onnx_ops
from pirlite.dialects.pd_op import (
    activations,
    antialias,
    arithmetic,
    assertion,
    boxes,
    convolution,
    creation,
    cropping,
    decoding,
    deformable,
    detection,
    einsum,
    functions,
    fused_norms,
    gathering,
    io,
    joining,
    layers,
    logic,
    matmul,
    normalization,
    padding,
    pooling,
    printing,
    proposals,
    quantizing,
    random,
    rearranging,
    recurrent,
    reductions,
    region_pooling,
    resize,
    sampling,
    scattering,
    shapes,
    shuffles,
    slicing,
    sorting,
    spreading,
    tensor_arrays,
)


class OpMethods:
    """A base class of `Builder` with the methods of the common ops."""

    combine = one(builtin.Combine)
    print = one(printing.Print)
    assert_ = several(assertion.Assert)
    memcpy = one(io.Memcpy)
    shadow_feed = one(io.PlaceTensor)
    shadow_feed_tensors = several(io.PlaceTensors)
    fusion_group = several(code_pool.LaunchCode)

    attention = one(composites.Attention)
    rms_norm = one(composites.RmsNorm)

    check = several(onnx_ops.Check)
    non_max_suppression = one(onnx_ops.NonMaxSuppression)

    celu = one(activations.Celu)
    dropout = one(activations.Dropout)
    elu = one(activations.Elu)
    gelu = one(activations.Gelu)
    hardshrink = one(activations.HardShrink)
    hardsigmoid = one(activations.HardSigmoid)
    hardswish = one(activations.HardSwish)
    hardtanh = one(activations.HardTanh)
    leaky_relu = one(activations.LeakyRelu)
    logsigmoid = one(activations.LogSigmoid)
    mish = one(activations.Mish)
    prelu = one(activations.Prelu)
    relu = one(activations.Relu)
    relu6 = one(activations.Relu6)
    rrelu = one(activations.RRelu)
    selu = one(activations.Selu)
    sigmoid = one(activations.Sigmoid)
    silu = one(activations.Silu)
    softplus = one(activations.Softplus)
    softshrink = one(activations.SoftShrink)
    softsign = one(activations.Softsign)
    stanh = one(activations.STanh)
    swish = one(activations.Swish)
    tanh_shrink = one(activations.TanhShrink)
    thresholded_relu = one(activations.ThresholdedRelu)

    interp_antialias = one(antialias.InterpAntialias)

    add = one(arithmetic.Add)
    add_n = one(arithmetic.AddN)
    assign = one(arithmetic.Assign)
    cast = one(arithmetic.Cast)
    clip = one(arithmetic.Clip)
    divide = one(arithmetic.Divide)
    elementwise_pow = one(arithmetic.ElementwisePow)
    floor_divide = one(arithmetic.FloorDivide)
    fmax = one(arithmetic.Fmax)
    fmin = one(arithmetic.Fmin)
    increment = one(arithmetic.Increment)
    lerp = one(arithmetic.Lerp)
    maximum = one(arithmetic.Maximum)
    minimum = one(arithmetic.Minimum)
    multiply = one(arithmetic.Multiply)
    pow = one(arithmetic.Pow)
    remainder = one(arithmetic.Remainder)
    scale = one(arithmetic.Scale)
    subtract = one(arithmetic.Subtract)

    box_coder = one(boxes.BoxCoder)
    prior_box = several(boxes.PriorBox)
    yolo_box = several(boxes.YoloBox)

    conv2d = one(convolution.Conv2d)
    conv2d_transpose = one(convolution.Conv2dTranspose)
    conv3d = one(convolution.Conv3d)
    conv3d_transpose = one(convolution.Conv3dTranspose)
    depthwise_conv2d = one(convolution.DepthwiseConv2d)
    depthwise_conv2d_transpose = one(convolution.DepthwiseConv2dTranspose)

    arange = one(creation.Arange)
    assign_value = one(creation.AssignValue)
    eye = one(creation.Eye)
    full = one(creation.Full)
    full_int_array = one(creation.FullIntArray)
    full_like = one(creation.FullLike)
    full_with_tensor = one(creation.FullWithTensor)
    linspace = one(creation.Linspace)

    crop = one(cropping.Crop)

    gather_tree = one(decoding.GatherTree)
    viterbi_decode = several(decoding.ViterbiDecode)

    deformable_conv = one(deformable.DeformableConv)

    matrix_nms = several(detection.MatrixNms)
    multiclass_nms3 = several(detection.MulticlassNms3)
    nms = one(detection.Nms)

    einsum = one(einsum.Einsum)

    abs = one(functions.Abs)
    acos = one(functions.Acos)
    acosh = one(functions.Acosh)
    asin = one(functions.Asin)
    asinh = one(functions.Asinh)
    atan = one(functions.Atan)
    atan2 = one(functions.Atan2)
    atanh = one(functions.Atanh)
    ceil = one(functions.Ceil)
    cos = one(functions.Cos)
    cosh = one(functions.Cosh)
    erf = one(functions.Erf)
    exp = one(functions.Exp)
    expm1 = one(functions.Expm1)
    floor = one(functions.Floor)
    log = one(functions.Log)
    log10 = one(functions.Log10)
    log1p = one(functions.Log1p)
    log2 = one(functions.Log2)
    logit = one(functions.Logit)
    reciprocal = one(functions.Reciprocal)
    round = one(functions.Round)
    rsqrt = one(functions.Rsqrt)
    sign = one(functions.Sign)
    sin = one(functions.Sin)
    sinh = one(functions.Sinh)
    sqrt = one(functions.Sqrt)
    square = one(functions.Square)
    tan = one(functions.Tan)
    tanh = one(functions.Tanh)
    trunc = one(functions.Trunc)

    fused_bias_residual_layernorm = several(fused_norms.FusedLayerNorm)
    fused_rms_norm_quant = several(fused_norms.FusedRmsNorm)

    embedding = one(gathering.Embedding)
    gather = one(gathering.Gather)
    gather_nd = one(gathering.GatherNd)
    index_sample = one(gathering.IndexSample)
    index_select = one(gathering.IndexSelect)
    masked_select = one(gathering.MaskedSelect)
    nonzero = one(gathering.Nonzero)
    one_hot = one(gathering.OneHot)
    sequence_mask = one(gathering.SequenceMask)
    take_along_axis = one(gathering.TakeAlongAxis)

    broadcast_tensors = several(joining.BroadcastTensors)
    meshgrid = several(joining.Meshgrid)
    split_with_num = several(joining.SplitWithNum)
    unbind = several(joining.Unbind)
    unstack = several(joining.Unstack)

    bilinear = one(layers.Bilinear)
    maxout = one(layers.Maxout)
    spectral_norm = one(layers.SpectralNorm)
    swiglu = one(layers.SwiGlu)
    temporal_shift = one(layers.TemporalShift)

    bitwise_and = one(logic.BitwiseAnd)
    bitwise_not = one(logic.BitwiseNot)
    bitwise_or = one(logic.BitwiseOr)
    bitwise_xor = one(logic.BitwiseXor)
    equal = one(logic.Equal)
    greater_equal = one(logic.GreaterEqual)
    greater_than = one(logic.GreaterThan)
    isclose = one(logic.IsClose)
    isfinite = one(logic.IsFinite)
    isinf = one(logic.IsInf)
    isnan = one(logic.IsNan)
    less_equal = one(logic.LessEqual)
    less_than = one(logic.LessThan)
    logical_and = one(logic.LogicalAnd)
    logical_not = one(logic.LogicalNot)
    logical_or = one(logic.LogicalOr)
    logical_xor = one(logic.LogicalXor)
    masked_fill = one(logic.MaskedFill)
    not_equal = one(logic.NotEqual)
    where = one(logic.Where)

    addmm = one(matmul.AddMm)
    bmm = one(matmul.Bmm)
    dot = one(matmul.Dot)
    matmul = one(matmul.Matmul)

    batch_norm = one(normalization.BatchNorm)
    group_norm = one(normalization.GroupNorm)
    instance_norm = one(normalization.InstanceNorm)
    layer_norm = one(normalization.LayerNorm)
    log_softmax = one(normalization.LogSoftmax)
    softmax = one(normalization.Softmax)

    pad = one(padding.Pad)
    pad3d = one(padding.Pad3d)

    lp_pool2d = one(pooling.LpPool2d)
    max_pool2d_with_index = several(pooling.MaxPool2dWithIndex)
    max_pool3d_with_index = several(pooling.MaxPool3dWithIndex)
    pool2d = one(pooling.Pool2d)
    pool3d = one(pooling.Pool3d)

    distribute_fpn_proposals = several(proposals.DistributeFpnProposals)
    generate_proposals = several(proposals.GenerateProposals)

    dequantize_linear = one(quantizing.DequantizeLinear)
    fake_channel_wise_dequantize_max_abs = one(quantizing.FakeDequantizeChannels)
    fake_channel_wise_quantize_abs_max = several(quantizing.FakeQuantizeChannels)
    fake_channel_wise_quantize_dequantize_abs_max = several(quantizing.FakeRoundTripChannels)
    fake_dequantize_max_abs = one(quantizing.FakeDequantize)
    fake_quantize_abs_max = several(quantizing.FakeQuantize)
    fake_quantize_dequantize_abs_max = several(quantizing.FakeRoundTrip)
    fake_quantize_dequantize_moving_average_abs_max = one(quantizing.FakeRoundTripAverage)
    fake_quantize_moving_average_abs_max = one(quantizing.FakeQuantizeAverage)
    fake_quantize_range_abs_max = one(quantizing.FakeQuantizeRange)
    moving_average_abs_max_scale = one(quantizing.ObserveScale)
    quantize_linear = one(quantizing.QuantizeLinear)

    bernoulli = one(random.Bernoulli)
    gaussian = one(random.Gaussian)
    multinomial = one(random.Multinomial)
    randint = one(random.Randint)
    randperm = one(random.Randperm)
    uniform = one(random.Uniform)

    expand = one(rearranging.Expand)
    expand_as = one(rearranging.ExpandAs)
    flip = one(rearranging.Flip)
    repeat_interleave = one(rearranging.RepeatInterleave)
    repeat_interleave_with_tensor_index = one(rearranging.RepeatEach)
    roll = one(rearranging.Roll)
    tile = one(rearranging.Tile)
    tril = one(rearranging.Tril)
    triu = one(rearranging.Triu)

    rnn = several(recurrent.Rnn)

    all = one(reductions.All)
    amax = one(reductions.Amax)
    amin = one(reductions.Amin)
    any = one(reductions.Any_)
    cumprod = one(reductions.CumProd)
    cumsum = one(reductions.CumSum)
    logsumexp = one(reductions.LogSumExp)
    max = one(reductions.Max)
    mean = one(reductions.Mean)
    min = one(reductions.Min)
    p_norm = one(reductions.PNorm)
    prod = one(reductions.Prod)
    sum = one(reductions.Sum)

    psroi_pool = one(region_pooling.PsroiPool)
    roi_pool = one(region_pooling.RoiPool)

    bicubic_interp = one(resize.BicubicInterp)
    bilinear_interp = one(resize.BilinearInterp)
    linear_interp = one(resize.LinearInterp)
    nearest_interp = one(resize.NearestInterp)
    trilinear_interp = one(resize.TrilinearInterp)

    affine_grid = one(sampling.AffineGrid)
    grid_sample = one(sampling.GridSample)
    roi_align = one(sampling.RoiAlign)

    index_add = one(scattering.IndexAdd)
    index_put = one(scattering.IndexPut)
    put_along_axis = one(scattering.PutAlongAxis)
    scatter = one(scattering.Scatter)
    scatter_nd_add = one(scattering.ScatterNdAdd)

    flatten = one(shapes.Flatten)
    numel = one(shapes.Numel)
    reshape = one(shapes.Reshape)
    shape = one(shapes.Shape32)
    shape64 = one(shapes.Shape64)
    squeeze = one(shapes.Squeeze)
    transpose = one(shapes.Transpose)
    unsqueeze = one(shapes.Unsqueeze)

    channel_shuffle = one(shuffles.ChannelShuffle)
    pixel_shuffle = one(shuffles.PixelShuffle)
    pixel_unshuffle = one(shuffles.PixelUnshuffle)
    unfold = one(shuffles.Unfold)

    set_value = one(slicing.SetValue)
    set_value_with_tensor = one(slicing.SetValueWithTensor)
    strided_slice = one(slicing.StridedSlice)

    argmax = one(sorting.ArgMax)
    argmin = one(sorting.ArgMin)
    argsort = several(sorting.ArgSort)
    topk = several(sorting.TopK)
    unique = several(sorting.Unique)

    fold = one(spreading.Fold)
    unpool = one(spreading.Unpool)
    unpool3d = one(spreading.Unpool3d)

    array_length = one(tensor_arrays.ArrayLength)
    array_pop = one(tensor_arrays.ArrayPop)
    array_read = one(tensor_arrays.ArrayRead)
    array_to_tensor = several(tensor_arrays.ArrayToTensor)
    create_array = one(tensor_arrays.CreateArray)

    add_ = in_place(arithmetic.Add)
    subtract_ = in_place(arithmetic.Subtract)
    multiply_ = in_place(arithmetic.Multiply)
    divide_ = in_place(arithmetic.Divide)
    scale_ = in_place(arithmetic.Scale)
    clip_ = in_place(arithmetic.Clip)
    increment_ = in_place(arithmetic.Increment)
    relu_ = in_place(activations.Relu)
    masked_fill_ = in_place(logic.MaskedFill)
    scatter_ = in_place(scattering.Scatter)
    index_put_ = in_place(scattering.IndexPut)
    put_along_axis_ = in_place(scattering.PutAlongAxis)
    set_value_ = in_place(slicing.SetValue)
    set_value_with_tensor_ = in_place(slicing.SetValueWithTensor)
    batch_norm_ = in_place(normalization.BatchNorm)
