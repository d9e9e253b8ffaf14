// RUN: pirlite opt --passes fold_padding

// CHECK-NOT: pd_op.pad(
// CHECK:     pd_op.conv2d{{.*}}paddings = [0, 0, 2, 0]
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x2x?x?xf32>
  %w = pd_op.full() {value = 3.0} : tensor<3x2x1x3xf32>
  %0 = pd_op.pad(%x) {paddings = [0, 0, 0, 0, 0, 0, 2, 0]} : tensor<?x2x?x?xf32>
  %1 = pd_op.conv2d(%0, %w) : tensor<?x3x?x?xf32>
  pd_op.fetch(%1) {name = "y"}
}
