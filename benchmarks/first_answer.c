/* Runs a model that has one float32 input: first_answer CYCLES SIZE...

   After the first and the last answer it prints the time and its peak memory in MB. Each cycle opens the model,
   runs it and closes it. It is for Linux, and for a library called libmodel.so. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

static void report(void) {
    struct timespec now;
    char line[256];
    long kilobytes = 0;
    clock_gettime(CLOCK_REALTIME, &now);
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kilobytes);
    fclose(status);
    printf("%f %f\n", now.tv_sec + now.tv_nsec / 1e9, kilobytes / 1024.0);
}

int main(int count, char **arguments) {
    int64_t shape[16], size = 1;
    for (int axis = 0; axis < count - 2; axis++) size *= shape[axis] = atoll(arguments[axis + 2]);
    float *image = malloc(4 * size);
    for (int64_t i = 0; i < size; i++) image[i] = i % 255 / 255.0f;
    pirlite_tensor input = {NULL, PIRLITE_TENSOR_FLOAT32, count - 2, shape, image};

    for (int cycle = 0, cycles = atoi(arguments[1]); cycle < cycles; cycle++) {
        pirlite_model *model = pirlite_model_open(2, NULL);
        pirlite_tensor *results = model ? pirlite_model_run(model, &input, 1) : NULL;
        if (!results) return fprintf(stderr, "%s\n", pirlite_model_last_error()), 1;
        if (cycle == 0 || cycle == cycles - 1) report();
        pirlite_model_free_results(results);
        pirlite_model_close(model);
    }
    free(image);
}
