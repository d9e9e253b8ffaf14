// RUN: pirlite opt --passes expand_batch_norm

// CHECK-NOT: batch_norm
// CHECK:     pd_op.sqrt
// CHECK:     [[CENTRED:%[0-9]+]] = pd_op.subtract(%0,
// CHECK:     [[SCALED:%[0-9]+]] = pd_op.multiply([[CENTRED]],
// CHECK:     [[Y:%[0-9]+]] = pd_op.add([[SCALED]],
// CHECK:     pd_op.fetch([[Y]])
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x3x4x4xf32>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<3xf32>
  %0 = pd_op.batch_norm(%x, %w, %w, %w, %w) : tensor<?x3x4x4xf32>
  pd_op.fetch(%0) {name = "y"}
}

// -----
// Not with the batch's own statistics, nor in 16 bits.
// CHECK-COUNT-2: pd_op.batch_norm
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x3x4x4xf32>
  %h = pd_op.data() {name = "h"} : tensor<?x3x4x4xf16>
  %w = builtin.parameter() {parameter_name = "w"} : tensor<3xf32>
  %0 = pd_op.batch_norm(%x, %w, %w, %w, %w) {trainable_statistics = true, use_global_stats = false} : tensor<?x3x4x4xf32>
  %1 = pd_op.batch_norm(%h, %w, %w, %w, %w) : tensor<?x3x4x4xf16>
}
