// RUN: pirlite opt --passes dce

// A chain that nothing reads goes, with its parameter. An unused input stays.
// CHECK:      pd_op.data() {name = "x"}
// CHECK-NEXT: pd_op.data() {name = "unused"}
// CHECK-NEXT: pd_op.fetch
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<2xf32>
  %unused = pd_op.data() {name = "unused"} : tensor<2xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<2xf32>
  %0 = pd_op.add(%x, %w) : tensor<2xf32>
  %1 = pd_op.exp(%0) : tensor<2xf32>
  pd_op.fetch(%x) {name = "y"}
}

// -----
// A print keeps its operand alive, and the block that it is in.
// CHECK:      pd_op.logical_not
// CHECK-NEXT: pd_op.if
// CHECK-NEXT: pd_op.print
module attributes {pirlite.version = 1} {
  %c = pd_op.data() {name = "c"} : tensor<i1>
  %0 = pd_op.logical_not(%c) : tensor<i1>
  pd_op.if(%c) {
    %1 = pd_op.print(%0) : tensor<i1>
    cf.yield()
  } else {
    cf.yield()
  }
}
