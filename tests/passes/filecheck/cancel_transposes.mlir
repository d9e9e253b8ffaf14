// RUN: pirlite opt --passes cancel_transposes

// CHECK:      pd_op.data
// CHECK-NEXT: pd_op.flatten(%0) {start_axis = 1, stop_axis = 2}
// CHECK-NEXT: pd_op.fetch
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x?x?x8xf32>
  %0 = pd_op.transpose(%x) {perm = [0, 3, 1, 2]} : tensor<?x8x?x?xf32>
  %1 = pd_op.flatten(%0) {start_axis = 2} : tensor<?x8x?xf32>
  %2 = pd_op.transpose(%1) {perm = [0, 2, 1]} : tensor<?x?x8xf32>
  pd_op.fetch(%2) {name = "y"}
}
