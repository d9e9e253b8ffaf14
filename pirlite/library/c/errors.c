/* Each thread's last error. */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[1024];

/* What does not fit is cut off. */
static void add_to_error(const char *format, ...) {
    size_t length = strlen(last_error);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error + length, sizeof last_error - length, format, arguments);
    va_end(arguments);
}

/* Gives false. */
#define fail(...) (last_error[0] = 0, add_to_error(__VA_ARGS__), 0)

static void add_shape_to_error(const pirlite_tensor *tensor) {
    add_to_error("[");
    for (int axis = 0; axis < tensor->rank; axis++) {
        add_to_error("%s%lld", axis ? ", " : "", (long long)tensor->shape[axis]);
    }
    add_to_error("]");
}

static int out_of_memory(int64_t bytes, const char *purpose) {
    return fail("out of memory: cannot allocate %lld bytes for %s", (long long)bytes, purpose);
}
