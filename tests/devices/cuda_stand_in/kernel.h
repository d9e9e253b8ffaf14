// Lets a host compiler take a CUDA kernel. The stand-in driver runs its threads in turns.
#include <math.h>

#include <utility>

struct Position { unsigned x; };
extern "C" {
Position blockIdx, threadIdx;
void (*next_thread)();
}
long long shared[8192];

#define __global__
#define __shared__
#define __launch_bounds__(threads)
#define __syncthreads() next_thread()

template <class... Types, size_t... At>
void call(void (*kernel)(Types...), void **arguments, std::index_sequence<At...>) {
  kernel(*(Types *)arguments[At]...);
}
template <class... Types> int enter(void (*kernel)(Types...), void **arguments) {
  if (arguments) call(kernel, arguments, std::index_sequence_for<Types...>());
  return sizeof...(Types);
}
#define ENTRY(kernel) \
  extern "C" int entry_##kernel(void **arguments) { return enter(kernel, arguments); }
