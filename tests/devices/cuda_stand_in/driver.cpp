// A stand-in for libcuda, so that the real bindings can be called without a GPU. A module's image
// is the path of a host library. As on a GPU, a stream's work waits until someone waits for it.
#include <dlfcn.h>
#include <ucontext.h>

#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace {
enum { OK, INVALID_VALUE, NO_MEMORY, BAD_IMAGE = 200, NO_CONTEXT, NOT_FOUND = 500 };
using Work = std::vector<std::function<void()>>;
struct Stream { bool is_capturing = false; Work work; };
struct Kernel { int (*entry)(void **); unsigned *block, *thread; };
struct Fiber { ucontext_t context; bool is_done; char stack[1 << 16]; };

std::recursive_mutex lock;
thread_local long context;
thread_local std::vector<long> earlier;
Fiber fibers[1024], *running;
ucontext_t scheduler;
std::function<void()> body;

void start() { body(); running->is_done = true; }
void next_thread() { swapcontext(&running->context, &scheduler); }

void run(Kernel kernel, unsigned blocks, unsigned threads, std::vector<long long> values) {
  std::vector<void *> arguments;
  for (auto &value : values) arguments.push_back(&value);
  body = [&] { kernel.entry(arguments.data()); };
  for (*kernel.block = 0; *kernel.block < blocks; ++*kernel.block) {
    for (Fiber *fiber = fibers; fiber < fibers + threads; ++fiber) {
      getcontext(&fiber->context);
      fiber->context.uc_stack = {fiber->stack, 0, sizeof fiber->stack};
      fiber->context.uc_link = &scheduler, fiber->is_done = false;
      makecontext(&fiber->context, start, 0);
    }
    while (!fibers[0].is_done)
      for (*kernel.thread = 0; *kernel.thread < threads; ++*kernel.thread)
        swapcontext(&scheduler, &(running = &fibers[*kernel.thread])->context);
  }
}

int add(Stream *stream, std::function<void()> work) {
  std::lock_guard<std::recursive_mutex> held(lock);
  if (!context) return NO_CONTEXT;
  stream->work.push_back(work);
  return OK;
}
int copy(void *to, void *from, size_t size, Stream *stream) {
  return add(stream, [=] { memcpy(to, from, size); });
}
}  // namespace

extern "C" {
int graph_launches;

int cuGetProcAddress_v2(const char *name, void **found, int, unsigned long long, int *status) {
  *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (status) *status = !*found;
  return OK;
}
int cuInit(unsigned) { return OK; }
int cuDriverGetVersion(int *version) { return *version = 13000, OK; }
int cuDeviceGetCount(int *count) { return *count = 2, OK; }
int cuDeviceGet(int *device, int index) { return *device = index, OK; }
int cuDeviceGetName(char *name, int, int) { return strcpy(name, "Stand-in"), OK; }
int cuDeviceGetAttribute(int *value, int attribute, int) { return *value = attribute == 75 ? 9 : 0, OK; }
int cuDevicePrimaryCtxRetain(long *made, int device) { return *made = device + 1, OK; }
int cuCtxSetCurrent(long chosen) { return context = chosen, OK; }
int cuCtxPushCurrent(long chosen) { return earlier.push_back(context), context = chosen, OK; }
int cuCtxPopCurrent(long *popped) {
  return *popped = context, context = earlier.back(), earlier.pop_back(), OK;
}
int cuCtxGetDevice(int *device) { return *device = context - 1, context ? OK : NO_CONTEXT; }

int cuMemAlloc(void **made, size_t size) {
  return !context ? NO_CONTEXT : !size ? INVALID_VALUE : (*made = malloc(size)) ? OK : NO_MEMORY;
}
int cuMemFree(void *memory) { return free(memory), OK; }
int cuMemcpyHtoDAsync(void *to, void *from, size_t size, Stream *on) { return copy(to, from, size, on); }
int cuMemcpyDtoHAsync(void *to, void *from, size_t size, Stream *on) { return copy(to, from, size, on); }
int cuMemcpyDtoDAsync(void *to, void *from, size_t size, Stream *on) { return copy(to, from, size, on); }

int cuStreamCreate(Stream **made, unsigned) { return *made = new Stream, context ? OK : NO_CONTEXT; }
int cuStreamDestroy(Stream *stream) { return delete stream, OK; }
int cuStreamSynchronize(Stream *stream) {
  std::lock_guard<std::recursive_mutex> held(lock);
  if (stream->is_capturing) return INVALID_VALUE;
  for (auto &work : Work(std::move(stream->work))) work();
  return OK;
}
int cuEventCreate(Stream ***made, unsigned) { return *made = new Stream *, OK; }
int cuEventRecord(Stream **event, Stream *stream) { return *event = stream, OK; }
int cuEventSynchronize(Stream **event) { return cuStreamSynchronize(*event); }
int cuEventDestroy(Stream **event) { return delete event, OK; }
int cuStreamWaitEvent(Stream *stream, Stream **event, unsigned) {
  return add(stream, [other = *event] { cuStreamSynchronize(other); });
}

int cuModuleLoadData(void **module, const char *path) {
  if (!context) return NO_CONTEXT;
  if (!(*module = dlopen(path, RTLD_NOW))) return BAD_IMAGE;
  return *(void (**)())dlsym(*module, "next_thread") = next_thread, OK;
}
int cuModuleUnload(void *module) { return dlclose(module); }
int cuModuleGetFunction(Kernel **kernel, void *module, const char *name) {
  auto entry = (int (*)(void **))dlsym(module, (std::string("entry_") + name).c_str());
  *kernel = new Kernel{entry, (unsigned *)dlsym(module, "blockIdx"), (unsigned *)dlsym(module, "threadIdx")};
  return entry ? OK : NOT_FOUND;
}
int cuLaunchKernel(Kernel *kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned shared, Stream *stream, long long **arguments, void **) {
  if (!blocks || !threads || threads > 1024 || shared > 48 * 1024) return INVALID_VALUE;
  std::vector<long long> values;
  for (int at = 0; at < kernel->entry(nullptr); ++at) values.push_back(*arguments[at]);
  return add(stream, [=] { run(*kernel, blocks, threads, values); });
}

int cuStreamBeginCapture(Stream *stream, int) { return stream->is_capturing = true, OK; }
int cuStreamEndCapture(Stream *stream, Work **graph) {
  return stream->is_capturing = false, *graph = new Work(std::move(stream->work)), OK;
}
int cuGraphInstantiateWithFlags(Work **made, Work *graph, unsigned long long) {
  return *made = new Work(*graph), OK;
}
int cuGraphDestroy(Work *graph) { return delete graph, OK; }
int cuGraphExecDestroy(Work *graph) { return delete graph, OK; }
int cuGraphLaunch(Work *graph, Stream *stream) {
  ++graph_launches;
  return add(stream, [all = *graph] { for (auto &work : all) work(); });
}
}
