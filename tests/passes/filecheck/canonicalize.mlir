// RUN: pirlite opt --passes canonicalize

// CHECK-NOT: transpose
// CHECK:     pirlite.attention(%0, %0, %0) : tensor<?x4xf32>
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x", size_names = ["length", ""]} : tensor<?x4xf32>
  %0 = pd_op.transpose(%x) {perm = [1, 0]} : tensor<4x?xf32>
  %1 = pd_op.matmul(%x, %0) : tensor<?x?xf32>
  %2 = pd_op.softmax(%1) : tensor<?x?xf32>
  %3 = pd_op.matmul(%2, %x) : tensor<?x4xf32>
  pd_op.fetch(%3) {name = "y"}
}
