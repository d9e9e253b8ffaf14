// RUN: pirlite opt --passes 'fold_constants{max_elements=4}'

// CHECK-NOT:  pd_op.full
// CHECK:      [[W:%[0-9]+]] = builtin.parameter
// CHECK-NEXT: pd_op.fetch([[W]])
module attributes {pirlite.version = 1} {
  %0 = pd_op.full() {value = 2.0} : tensor<2xf32>
  %1 = pd_op.exp(%0) : tensor<2xf32>
  %2 = pd_op.add(%1, %0) : tensor<2xf32>
  pd_op.fetch(%2) {name = "y"}
}

// -----
// Not a result that would grow, a parameter without weights, or anything past a print.
// CHECK: pd_op.tile
// CHECK: pd_op.exp
// CHECK: pd_op.print
// CHECK: pd_op.relu
module attributes {pirlite.version = 1} {
  %0 = pd_op.full() {value = 2.0} : tensor<2xf32>
  %1 = pd_op.tile(%0) {repeat_times = [3]} : tensor<6xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<2xf32>
  %2 = pd_op.exp(%w) : tensor<2xf32>
  %3 = pd_op.print(%0) : tensor<2xf32>
  %4 = pd_op.relu(%3) : tensor<2xf32>
}
