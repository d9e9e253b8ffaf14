// RUN: pirlite opt --passes fuse_epilogues

// CHECK:      pd_op.fusion_group
// CHECK-NEXT: ^body
// CHECK-NEXT:   pd_op.matmul
// CHECK-NEXT:   pd_op.add
// CHECK-NEXT:   pd_op.relu
// CHECK-NEXT:   cf.yield
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x4xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<4x3xf32>
  %bias = builtin.parameter() {parameter_name = "bias"} : tensor<3xf32>
  %0 = pd_op.matmul(%x, %w) : tensor<?x3xf32>
  %1 = pd_op.add(%0, %bias) : tensor<?x3xf32>
  %2 = pd_op.relu(%1) : tensor<?x3xf32>
  pd_op.fetch(%2) {name = "y"}
}

// -----
// Not a product that is an output too, nor an operand with a number for each row.
// CHECK-NOT: fusion_group
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<4x4xf32>
  %rows = pd_op.data() {name = "rows"} : tensor<4x1xf32>
  %0 = pd_op.matmul(%x, %x) : tensor<4x4xf32>
  %1 = pd_op.relu(%0) : tensor<4x4xf32>
  %2 = pd_op.matmul(%1, %x) : tensor<4x4xf32>
  %3 = pd_op.add(%2, %rows) : tensor<4x4xf32>
  pd_op.fetch(%0) {name = "y"}
  pd_op.fetch(%3) {name = "z"}
}
