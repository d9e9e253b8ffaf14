// RUN: pirlite opt --passes attention_in_place

// CHECK-NOT: transpose
// CHECK:     pirlite.attention(%0, %0, %0) {heads_last = true}
// CHECK-NOT: transpose
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x5x2x4xf32>
  %0 = pd_op.transpose(%x) {perm = [0, 2, 1, 3]} : tensor<?x2x5x4xf32>
  %1 = pirlite.attention(%0, %0, %0) : tensor<?x2x5x4xf32>
  %2 = pd_op.transpose(%1) {perm = [0, 2, 1, 3]} : tensor<?x5x2x4xf32>
  pd_op.fetch(%2) {name = "y"}
}

// -----
// Not if one operand lies in another order.
// CHECK-NOT: heads_last
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x5x2x4xf32>
  %values = pd_op.data() {name = "values"} : tensor<?x2x5x4xf32>
  %0 = pd_op.transpose(%x) {perm = [0, 2, 1, 3]} : tensor<?x2x5x4xf32>
  %1 = pirlite.attention(%0, %0, %values) : tensor<?x2x5x4xf32>
  %2 = pd_op.transpose(%1) {perm = [0, 2, 1, 3]} : tensor<?x5x2x4xf32>
  pd_op.fetch(%2) {name = "y"}
}
