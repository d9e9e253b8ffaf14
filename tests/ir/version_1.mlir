module attributes {pirlite.version = 1} {
  %0 = pd_op.data() {name = "x"} : tensor<?x1x?x?xf32>
  %1 = builtin.parameter() {parameter_name = "w"} : tensor<2x1x1x1xf32>
  %2 = pd_op.conv2d(%0, %1) : tensor<?x2x?x?xf32>
  %3 = pd_op.pool2d(%2) {kernel_size = [2, 2], exclusive = false, pooling_type = "avg"} : tensor<?x2x?x?xf32>
  %4 = pd_op.flatten(%3) {start_axis = 1} : tensor<?x?xf32>
  %5 = pd_op.full() {value = 2.0} : tensor<f32>
  %6 = pd_op.fusion_group(%4, %5) : tensor<?x?xf32> {
  ^body(%7: tensor<?x?xf32>, %8: tensor<f32>):
    %9 = pd_op.subtract(%7, %8) : tensor<?x?xf32>
    %10 = pd_op.hardsigmoid(%9) {slope = 0.2} : tensor<?x?xf32>
    cf.yield(%10)
  }
  %11 = builtin.combine(%6) : vec<tensor<?x?xf32>>
  %12 = custom_engine.engine(%11) {engine = "fake_cpu", input_names = ["in"], output_names = ["out"], output_shapes = [[?, 2]], output_dtypes = ["float32"]} : vec<tensor<?x2xf32>>
  %13 = builtin.split(%12) : tensor<?x2xf32>
  builtin.shadow_output(%13) {output_name = "résumé"}
  %14 = pd_op.shape64(%13) : tensor<2xi64>
  %15 = pd_op.reshape(%13, shape = %14) : tensor<?x?xf32>
  pd_op.fetch(%15) {name = "y"}
}
