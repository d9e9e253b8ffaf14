// RUN: pirlite opt --passes fuse

// A row reduction joins its neighbours, and a group may have two results.
// CHECK:      [[E:%[0-9]+]], [[Y:%[0-9]+]] = pd_op.fusion_group(%0)
// CHECK-NEXT: ^body
// CHECK-NEXT:   pd_op.exp
// CHECK-NEXT:   pd_op.sum
// CHECK-NEXT:   pd_op.divide
// CHECK:      pd_op.fetch([[E]])
// CHECK-NEXT: pd_op.fetch([[Y]])
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x4xf32>
  %0 = pd_op.exp(%x) : tensor<?x4xf32>
  %1 = pd_op.sum(%0) {axis = [-1], keepdim = true} : tensor<?x1xf32>
  %2 = pd_op.divide(%0, %1) : tensor<?x4xf32>
  pd_op.fetch(%0) {name = "e"}
  pd_op.fetch(%2) {name = "y"}
}

// -----
// Not across a print or a transpose, nor with a sum over another axis.
// CHECK-NOT: fusion_group
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<4x4xf32>
  %0 = pd_op.exp(%x) : tensor<4x4xf32>
  %1 = pd_op.print(%0) : tensor<4x4xf32>
  %2 = pd_op.relu(%1) : tensor<4x4xf32>
  %3 = pd_op.transpose(%2) {perm = [1, 0]} : tensor<4x4xf32>
  %4 = pd_op.tanh(%3) : tensor<4x4xf32>
  %5 = pd_op.sum(%4) {axis = [0]} : tensor<4xf32>
  pd_op.fetch(%5) {name = "y"}
}
