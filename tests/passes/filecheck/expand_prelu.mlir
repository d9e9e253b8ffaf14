// RUN: pirlite opt --passes expand_prelu

// CHECK-NOT: prelu
// CHECK:     [[BELOW:%[0-9]+]] = pd_op.less_than(%0,
// CHECK:     [[SCALED:%[0-9]+]] = pd_op.multiply(%0,
// CHECK:     pd_op.where([[BELOW]], [[SCALED]], %0)
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x3x4x4xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<3xf32>
  %0 = pd_op.prelu(%x, %w) {mode = "channel"} : tensor<?x3x4x4xf32>
  pd_op.fetch(%0) {name = "y"}
}

// -----
// A channel count that is unknown might broadcast.
// CHECK: pd_op.prelu
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x?xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<3xf32>
  %0 = pd_op.prelu(%x, %w) {mode = "channel"} : tensor<?x?xf32>
}
