// RUN: pirlite opt --passes channels_last

// Only the transposes at the two ends are left.
// CHECK:      pd_op.transpose(%0) {perm = [0, 2, 3, 1]}
// CHECK-NEXT: pd_op.conv2d{{.*}}data_format = "NHWC"
// CHECK-NEXT: pd_op.relu
// CHECK-NEXT: pd_op.softmax({{%[0-9]+}}) {axis = 3}
// CHECK-NEXT: pd_op.transpose({{%[0-9]+}}) {perm = [0, 3, 1, 2]}
// CHECK-NEXT: pd_op.fetch
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x2x?x?xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<3x2x1x1xf32>
  %0 = pd_op.conv2d(%x, %w) : tensor<?x3x?x?xf32>
  %1 = pd_op.relu(%0) : tensor<?x3x?x?xf32>
  %2 = pd_op.softmax(%1) {axis = 1} : tensor<?x3x?x?xf32>
  pd_op.fetch(%2) {name = "y"}
}

// -----
// Not without an image op, nor one that is in NHWC already.
// CHECK-NOT: transpose
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<1x4x4x2xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<3x2x1x1xf32>
  %0 = pd_op.relu(%x) : tensor<1x4x4x2xf32>
  %1 = pd_op.conv2d(%0, %w) {data_format = "NHWC"} : tensor<1x4x4x3xf32>
  pd_op.fetch(%1) {name = "y"}
}
