// RUN: pirlite opt --passes decompose

// CHECK-NOT: bmm
// CHECK:     pd_op.matmul(%0, %0)
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<2x4x4xf32>
  %0 = pd_op.bmm(%x, %x) : tensor<2x4x4xf32>
  pd_op.fetch(%0) {name = "y"}
}

// -----
// A 16-bit float rounds once.
// CHECK: pd_op.cast(%0) {dtype = "float32"}
// CHECK: [[WIDE:%[0-9]+]] = pd_op.matmul({{.*}}) : tensor<4x4xf32>
// CHECK: pd_op.cast([[WIDE]]) {dtype = "float16"}
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<4x4xf16>
  %0 = pd_op.matmul(%x, %x) : tensor<4x4xf16>
  pd_op.fetch(%0) {name = "y"}
}
