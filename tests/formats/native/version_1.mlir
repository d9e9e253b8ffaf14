module attributes {pirlite.version = 1} {
  %0 = pd_op.data() {name = "x"} : tensor<?x2xf32>
  %1 = builtin.parameter() {parameter_name = "w"} : tensor<2x2xf32>
  %2 = builtin.parameter() {parameter_name = "scale"} : tensor<2xbf16>
  %3 = pd_op.create_array() : array<tensor<?x2xf32>>
  %4 = pd_op.full() {value = 0} : tensor<i64>
  %5 = pd_op.shape64(%0) : tensor<2xi64>
  %6 = pd_op.slice(%5) {axes = [0], starts = [0], ends = [1], decrease_axis = [0]} : tensor<i64>
  %7 = pd_op.less_than(%4, %6) : tensor<i1>
  %8 = builtin.parameter() {parameter_name = "constant.0"} : tensor<2xf32>
  %9 = builtin.parameter() {parameter_name = "constant.1"} : tensor<2xf32>
  %10 = builtin.parameter() {parameter_name = "constant.2"} : tensor<2xf32>
  %11 = pd_op.while(%7, %4) : tensor<i64> {
  ^body(%12: tensor<i64>):
    %13 = pd_op.gather(%0, %12) : tensor<2xf32>
    %14 = pd_op.unsqueeze(%13) {axis = [0]} : tensor<1x2xf32>
    %15 = pd_op.sum(%14) : tensor<f32>
    %16 = pd_op.full() {value = 0} : tensor<f32>
    %17 = pd_op.greater_than(%15, %16) : tensor<i1>
    %18 = pd_op.if(%17) : tensor<1x2xf32> {
      %19 = pd_op.matmul(%14, %1) : tensor<1x2xf32>
      cf.yield(%19)
    } else {
      %20 = pd_op.abs(%14) : tensor<1x2xf32>
      %21 = pd_op.multiply(%20, %8) : tensor<1x2xf32>
      %22 = pd_op.full() {value = 1.5} : tensor<f32>
      %23 = pd_op.subtract(%21, %22) : tensor<1x2xf32>
      %24 = pd_op.clip(%23) {max = 7} : tensor<1x2xf32>
      cf.yield(%24)
    }
    %25 = pd_op.array_length(%3) : tensor<1xi64>
    pd_op.array_write_(%3, %18, %25)
    %26 = pd_op.numel(%12) : tensor<i64>
    %27 = pd_op.full() {value = 2} : tensor<i64>
    %28 = builtin.combine(%26, %27) : vec<tensor<i64>, tensor<i64>>
    %29 = pd_op.stack(%28) : tensor<2xi64>
    %30 = pd_op.reshape(%14, shape = %29) : tensor<?x2xf32>
    %31 = pd_op.layer_norm(%30, bias = %9) : tensor<?x2xf32>
    %32 = pd_op.round(%31) : tensor<?x2xf32>
    %33 = pd_op.full() {value = 0} : tensor<i64>
    %34 = pd_op.equal(%12, %33) : tensor<i1>
    %35 = pd_op.cast(%34) {dtype = "float32"} : tensor<f32>
    %36 = pd_op.multiply(%32, %35) : tensor<?x2xf32>
    %37 = pd_op.cast(%12) {dtype = "float32"} : tensor<f32>
    %38 = pd_op.multiply(%37, %10) : tensor<2xf32>
    %39 = pd_op.add(%36, %38) : tensor<?x2xf32>
    %40 = pd_op.array_length(%3) : tensor<1xi64>
    pd_op.array_write_(%3, %39, %40)
    %41 = pd_op.full() {value = 1} : tensor<i64>
    %42 = pd_op.add(%12, %41) : tensor<i64>
    %43 = pd_op.shape64(%0) : tensor<2xi64>
    %44 = pd_op.slice(%43) {axes = [0], starts = [0], ends = [1], decrease_axis = [0]} : tensor<i64>
    %45 = pd_op.less_than(%42, %44) : tensor<i1>
    cf.yield(%45, %42)
  }
  %46, %47 = pd_op.array_to_tensor(%3) : tensor<?x2xf32>, tensor<?xi32>
  pd_op.fetch(%46) {name = "rows"}
  pd_op.fetch(%2) {name = "scale"}
}
