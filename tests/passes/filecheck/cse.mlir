// RUN: pirlite opt --passes cse

// Equal ops merge, and so do the ops that then have equal operands.
// CHECK:      [[X:%[0-9]+]] = pd_op.data
// CHECK-NEXT: [[E:%[0-9]+]] = pd_op.exp([[X]])
// CHECK-NEXT: [[R:%[0-9]+]] = pd_op.relu([[E]])
// CHECK-NEXT: pd_op.add([[R]], [[R]])
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<2xf32>
  %0 = pd_op.exp(%x) : tensor<2xf32>
  %1 = pd_op.exp(%x) : tensor<2xf32>
  %2 = pd_op.relu(%0) : tensor<2xf32>
  %3 = pd_op.relu(%1) : tensor<2xf32>
  %4 = pd_op.add(%2, %3) : tensor<2xf32>
  pd_op.fetch(%4) {name = "y"}
}

// -----
// The two zeros, random draws and prints stay apart.
// CHECK:         value = 0.0
// CHECK-NEXT:    value = -0.0
// CHECK-COUNT-2: pd_op.uniform
// CHECK-COUNT-2: pd_op.print
module attributes {pirlite.version = 1} {
  %0 = pd_op.full() {value = 0.0} : tensor<f32>
  %1 = pd_op.full() {value = -0.0} : tensor<f32>
  %2 = pd_op.uniform() {shape = [2]} : tensor<2xf32>
  %3 = pd_op.uniform() {shape = [2]} : tensor<2xf32>
  %4 = pd_op.print(%0) : tensor<f32>
  %5 = pd_op.print(%0) : tensor<f32>
}

// -----
// What one branch computes is known neither to the other nor afterwards.
// CHECK-COUNT-3: pd_op.logical_not
module attributes {pirlite.version = 1} {
  %c = pd_op.data() {name = "c"} : tensor<i1>
  %0 = pd_op.if(%c) : tensor<i1> {
    %1 = pd_op.logical_not(%c) : tensor<i1>
    cf.yield(%1)
  } else {
    %2 = pd_op.logical_not(%c) : tensor<i1>
    cf.yield(%2)
  }
  %3 = pd_op.logical_not(%c) : tensor<i1>
}
