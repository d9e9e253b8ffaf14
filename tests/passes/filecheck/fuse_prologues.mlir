// RUN: pirlite opt --passes fuse_prologues{for_cpu=true}

// CHECK:      pd_op.fusion_group
// CHECK-NEXT: ^body
// CHECK-NEXT:   builtin.combine
// CHECK-NEXT:   pd_op.concat
// CHECK-NEXT:   pd_op.conv2d
// CHECK-NEXT:   cf.yield
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x?x?x2xf32>
  %0 = builtin.combine(%x, %x) : vec<tensor<?x?x?x2xf32>, tensor<?x?x?x2xf32>>
  %1 = pd_op.concat(%0) {axis = 3} : tensor<?x?x?x4xf32>
  %w = pd_op.full() {value = 2.0} : tensor<3x4x1x1xf32>
  %2 = pd_op.conv2d(%1, %w) {data_format = "NHWC"} : tensor<?x?x?x3xf32>
  pd_op.fetch(%2) {name = "y"}
}

// -----
// Not a concat of rows.
// CHECK-NOT: fusion_group
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x?x?x4xf32>
  %0 = builtin.combine(%x, %x) : vec<tensor<?x?x?x4xf32>, tensor<?x?x?x4xf32>>
  %1 = pd_op.concat(%0) {axis = 1} : tensor<?x?x?x4xf32>
  %w = pd_op.full() {value = 2.0} : tensor<3x4x1x1xf32>
  %2 = pd_op.conv2d(%1, %w) {data_format = "NHWC"} : tensor<?x?x?x3xf32>
  pd_op.fetch(%2) {name = "y"}
}
