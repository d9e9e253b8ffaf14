// RUN: pirlite opt --passes find_channel_shuffles

// CHECK:     pd_op.channel_shuffle(%0) {groups = 2}
// CHECK-NOT: transpose
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x6x4x5xf32>
  %0 = pd_op.reshape(%x) {shape = [-1, 2, 3, 4, 5]} : tensor<?x2x3x4x5xf32>
  %1 = pd_op.transpose(%0) {perm = [0, 2, 1, 3, 4]} : tensor<?x3x2x4x5xf32>
  %2 = pd_op.reshape(%1) {shape = [-1, 6, 4, 5]} : tensor<?x6x4x5xf32>
  pd_op.fetch(%2) {name = "y"}
}

// -----
// Not if the groups take in more than the channels.
// CHECK-NOT: channel_shuffle
module attributes {pirlite.version = 1} {
  %x = pd_op.data() {name = "x"} : tensor<?x6x4x5xf32>
  %0 = pd_op.reshape(%x) {shape = [-1, 4, 3, 2, 5]} : tensor<?x4x3x2x5xf32>
  %1 = pd_op.transpose(%0) {perm = [0, 2, 1, 3, 4]} : tensor<?x3x4x2x5xf32>
  %2 = pd_op.reshape(%1) {shape = [-1, 6, 4, 5]} : tensor<?x6x4x5xf32>
  pd_op.fetch(%2) {name = "y"}
}
