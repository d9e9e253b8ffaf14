module attributes {pirlite.version = 1} {
  %0 = builtin.parameter() {parameter_name = "linear_0.b_0"} : tensor<10xf32>
  %1 = builtin.parameter() {parameter_name = "linear_0.w_0"} : tensor<32x10xf32>
  %2 = pd_op.data() {name = "image"} : tensor<?x1x8x8xf32>
  %3 = builtin.parameter() {parameter_name = "filter.0"} : tensor<16x1x3x3xf32>
  %4 = pd_op.transpose(%2) {perm = [0, 2, 3, 1]} : tensor<?x8x8x1xf32>
  %5 = builtin.parameter() {parameter_name = "folded.25"} : tensor<1x1x1x16xf32>
  %6 = pd_op.fusion_group(%4, %3, %5) : tensor<?x8x8x16xf32> {
  ^body(%7: tensor<?x8x8x1xf32>, %8: tensor<16x1x3x3xf32>, %9: tensor<1x1x1x16xf32>):
    %10 = pd_op.conv2d(%7, %8) {paddings = [1, 1], data_format = "NHWC"} : tensor<?x8x8x16xf32>
    %11 = pd_op.add(%10, %9) : tensor<?x8x8x16xf32>
    %12 = pd_op.hardswish(%11) : tensor<?x8x8x16xf32>
    cf.yield(%12)
  }
  %13 = builtin.parameter() {parameter_name = "filter.1"} : tensor<16x1x3x3xf32>
  %14 = builtin.parameter() {parameter_name = "folded.27"} : tensor<1x1x1x16xf32>
  %15 = pd_op.fusion_group(%6, %13, %14) : tensor<?x8x8x16xf32> {
  ^body(%16: tensor<?x8x8x16xf32>, %17: tensor<16x1x3x3xf32>, %18: tensor<1x1x1x16xf32>):
    %19 = pd_op.depthwise_conv2d(%16, %17) {paddings = [1, 1], groups = 16, data_format = "NHWC"} : tensor<?x8x8x16xf32>
    %20 = pd_op.add(%19, %18) : tensor<?x8x8x16xf32>
    %21 = pd_op.hardswish(%20) : tensor<?x8x8x16xf32>
    cf.yield(%21)
  }
  %22 = builtin.parameter() {parameter_name = "filter.2"} : tensor<32x16x1x1xf32>
  %23 = builtin.parameter() {parameter_name = "folded.29"} : tensor<1x1x1x32xf32>
  %24 = pd_op.fusion_group(%15, %22, %23) : tensor<?x8x8x32xf32> {
  ^body(%25: tensor<?x8x8x16xf32>, %26: tensor<32x16x1x1xf32>, %27: tensor<1x1x1x32xf32>):
    %28 = pd_op.conv2d(%25, %26) {data_format = "NHWC"} : tensor<?x8x8x32xf32>
    %29 = pd_op.add(%28, %27) : tensor<?x8x8x32xf32>
    %30 = pd_op.hardswish(%29) : tensor<?x8x8x32xf32>
    cf.yield(%30)
  }
  %31 = pd_op.pool2d(%24) {kernel_size = [2, 2], strides = [2, 2], data_format = "NHWC"} : tensor<?x4x4x32xf32>
  %32 = builtin.parameter() {parameter_name = "filter.3"} : tensor<32x32x3x3xf32>
  %33 = builtin.parameter() {parameter_name = "folded.31"} : tensor<1x1x1x32xf32>
  %34 = pd_op.fusion_group(%31, %32, %33) : tensor<?x4x4x32xf32> {
  ^body(%35: tensor<?x4x4x32xf32>, %36: tensor<32x32x3x3xf32>, %37: tensor<1x1x1x32xf32>):
    %38 = pd_op.conv2d(%35, %36) {paddings = [1, 1], data_format = "NHWC"} : tensor<?x4x4x32xf32>
    %39 = pd_op.add(%38, %37) : tensor<?x4x4x32xf32>
    %40 = pd_op.hardswish(%39) : tensor<?x4x4x32xf32>
    cf.yield(%40)
  }
  %41 = pd_op.pool2d(%34) {kernel_size = [1, 1], data_format = "NHWC", pooling_type = "avg", adaptive = true} : tensor<?x1x1x32xf32>
  %42 = pd_op.transpose(%41) {perm = [0, 3, 1, 2]} : tensor<?x32x1x1xf32>
  %43 = pd_op.flatten(%42) {start_axis = 1, stop_axis = 3} : tensor<?x32xf32>
  %44 = pd_op.fusion_group(%43, %1, %0) : tensor<?x10xf32> {
  ^body(%45: tensor<?x32xf32>, %46: tensor<32x10xf32>, %47: tensor<10xf32>):
    %48 = pd_op.matmul(%45, %46) : tensor<?x10xf32>
    %49 = pd_op.add(%48, %47) : tensor<?x10xf32>
    cf.yield(%49)
  }
  %50 = pd_op.softmax(%44) : tensor<?x10xf32>
  pd_op.fetch(%50) {name = "fetch_name_0"}
}
