// RUN: pirlite opt --passes merge_convolutions

// The 1x1 filter goes to the middle of the 1x3 one.
// CHECK:      pd_op.conv2d{{.*}}paddings = [0, 1]
// CHECK-NEXT: pd_op.fetch
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x2x?x?xf32>
  %v = pd_op.full() {value = 2.0} : tensor<3x2x1x1xf32>
  %w = pd_op.full() {value = 3.0} : tensor<3x2x1x3xf32>
  %0 = pd_op.conv2d(%x, %v) : tensor<?x3x?x?xf32>
  %1 = pd_op.conv2d(%x, %w) {paddings = [0, 1]} : tensor<?x3x?x?xf32>
  %2 = pd_op.add(%0, %1) : tensor<?x3x?x?xf32>
  pd_op.fetch(%2) {name = "y"}
}
