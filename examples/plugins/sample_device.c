/* A device in C, for POSIX. Its memory is the heap, and its toolchain the system's `cc`.
 *
 *   cc -shared -fPIC -I"$(pirlite devices --include)" sample_device.c -o sample_device.so
 *   pirlite devices --plugin ./sample_device.so --check sample
 */
#define _XOPEN_SOURCE 700

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pirlite.h"

enum { OK, FAILED };

static _Thread_local char reason[1024];

static const char *last_error(void) { return reason; }

static PirliteStatus fail(const char *why) {
  snprintf(reason, sizeof reason, "%s", why);
  return FAILED;
}

static PirliteStatus describe(int32_t index, const char **text) {
  *text = "the host, through cc";
  return OK;
}

static PirliteStatus allocate(uint64_t size, void **buffer) {
  return (*buffer = malloc(size)) ? OK : fail("out of memory");
}

static PirliteStatus release(void *buffer) {
  free(buffer);
  return OK;
}

static PirliteStatus copy_in(void *buffer, const void *host, uint64_t size, void *stream) {
  memcpy(buffer, host, size);
  return OK;
}

static PirliteStatus copy(void *target, void *source, uint64_t size, void *stream) {
  return copy_in(target, source, size, stream);
}

static PirliteStatus compile(const char *source, void **module) {
  char folder[] = "/tmp/sample-device-XXXXXX", library[64], log[64], command[256];
  if (!mkdtemp(folder)) return fail("cannot make a folder in /tmp");
  snprintf(library, sizeof library, "%s/kernel.so", folder);
  snprintf(log, sizeof log, "%s/log", folder);
  snprintf(command, sizeof command, "cc -O2 -shared -fPIC -x c - -o %s -lm 2>%s", library, log);

  FILE *compiler = popen(command, "w");
  if (compiler) fputs(source, compiler);
  *module = compiler && pclose(compiler) == 0 ? dlopen(library, RTLD_NOW) : NULL;
  if (!*module) {
    FILE *messages = fopen(log, "r");
    reason[messages ? fread(reason, 1, sizeof reason - 1, messages) : 0] = '\0';
    if (messages) fclose(messages);
  }
  unlink(library);
  unlink(log);
  rmdir(folder);
  return *module ? OK : FAILED;
}

static PirliteStatus function(void *module, const char *name, void **kernel) {
  return (*kernel = dlsym(module, name)) ? OK : fail("no such kernel");
}

static PirliteStatus unload(void *module) { return dlclose(module) ? fail(dlerror()) : OK; }

/* A kernel in the language "c" takes the address of each argument, and runs all its blocks. */
static PirliteStatus launch(void *kernel, const PirliteArgument *arguments, int64_t count,
                            const int64_t grid[3], const int64_t block[3],
                            int64_t shared_memory_bytes, void *stream) {
  const void *addresses[count + 1];
  for (int64_t index = 0; index < count; ++index) addresses[index] = &arguments[index].value;
  ((void (*)(const void **, long long))kernel)(addresses, grid[0]);
  return OK;
}

const PirliteDevice *pirlite_device(void) {
  static const PirliteDevice table = {
      .size = sizeof table,
      .version = PIRLITE_VERSION,
      .name = "sample",
      .language = "c",
      .last_error = last_error,
      .describe = describe,
      .allocate = allocate,
      .free = release,
      .copy_to_device = copy_in,
      .copy_to_host = copy,
      .copy_on_device = copy,
      .compile = compile,
      .function = function,
      .unload = unload,
      .launch = launch,
  };
  return &table;
}
