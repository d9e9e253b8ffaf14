// RUN: pirlite opt --passes fold_into_convolution

// CHECK:      [[W:%[0-9]+]] = builtin.parameter() {parameter_name = "filter.0"}
// CHECK-NEXT: [[Y:%[0-9]+]] = pd_op.conv2d(%0, [[W]])
// CHECK-NEXT: pd_op.fetch([[Y]])
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<1x2x4x4xf32>
  %w = pd_op.full() {value = 0.5} : tensor<3x2x1x1xf32>
  %gain = pd_op.full() {value = 2.0} : tensor<3x1x1xf32>
  %0 = pd_op.conv2d(%x, %w) : tensor<1x3x4x4xf32>
  %1 = pd_op.multiply(%0, %gain) : tensor<1x3x4x4xf32>
  pd_op.fetch(%1) {name = "y"}
}

// -----
// Not a gain for each column, an infinite one, or one after a convolution with a second reader.
// CHECK-COUNT-3: pd_op.multiply
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<1x2x3x3xf32>
  %w = pd_op.full() {value = 0.5} : tensor<3x2x1x1xf32>
  %columns = pd_op.full() {value = 2.0} : tensor<3xf32>
  %inf = pd_op.full() {value = inf} : tensor<f32>
  %two = pd_op.full() {value = 2.0} : tensor<f32>
  %0 = pd_op.conv2d(%x, %w) : tensor<1x3x3x3xf32>
  %1 = pd_op.multiply(%0, %columns) : tensor<1x3x3x3xf32>
  %2 = pd_op.conv2d(%x, %w) : tensor<1x3x3x3xf32>
  %3 = pd_op.multiply(%2, %inf) : tensor<1x3x3x3xf32>
  %4 = pd_op.conv2d(%x, %w) : tensor<1x3x3x3xf32>
  %5 = pd_op.multiply(%4, %two) : tensor<1x3x3x3xf32>
  pd_op.fetch(%4) {name = "y"}
}
