// RUN: pirlite opt --passes find_quantized_products{for_cpu=true}

// CHECK:     pirlite.quantized_matmul
// CHECK-NOT: pd_op.matmul
module attributes {pirlite.version = 1} {
  %levels = pd_op.data() {name = "levels"} : tensor<?x2xui8>
  %0 = pd_op.cast(%levels) {dtype = "float32"} : tensor<?x2xf32>
  %w = pd_op.full() {value = 3.0} : tensor<2x2xf32>
  %1 = pd_op.matmul(%0, %w) : tensor<?x2xf32>
  pd_op.fetch(%1) {name = "y"}
}

// -----
// Not if the weights have fractions.
// CHECK-NOT: quantized
module attributes {pirlite.version = 1} {
  %levels = pd_op.data() {name = "levels"} : tensor<?x2xui8>
  %0 = pd_op.cast(%levels) {dtype = "float32"} : tensor<?x2xf32>
  %w = pd_op.full() {value = 3.5} : tensor<2x2xf32>
  %1 = pd_op.matmul(%0, %w) : tensor<?x2xf32>
  pd_op.fetch(%1) {name = "y"}
}
