/* An engine in C, for the sample device. It copies input 0 to output 0, and so on.
 */
#include <stdlib.h>
#include <string.h>

#include "pirlite.h"

typedef struct { int64_t outputs; } Region;

static const char *last_error(void) { return "it needs an input for each output, and no body"; }

static PirliteStatus build(const char *program, const PirliteTensors *inputs,
                           const PirliteTensors *outputs, const PirliteTensors *weights,
                           void **built) {
  if (program || inputs->count < outputs->count) return 1;
  Region *region = *built = malloc(sizeof *region);
  if (!region) return 2;
  region->outputs = outputs->count;
  return 0;
}

static PirliteStatus execute(void *built, const PirliteTensors *inputs, PirliteAllocate allocate,
                             void *stream) {
  for (int64_t index = 0; index < ((Region *)built)->outputs; ++index) {
    const PirliteTensor *input = &inputs->items[index];
    void *output;
    if (allocate(index, input->shape, &output)) return 3;
    memcpy(output, input->data, input->bytes); /* the sample device's buffers are addresses */
  }
  return 0;
}

static PirliteStatus release(void *built) {
  free(built);
  return 0;
}

const PirliteEngine *pirlite_engine(void) {
  static const PirliteEngine table = {
      .size = sizeof table,
      .version = PIRLITE_VERSION,
      .name = "copier",
      .place = "sample",
      .last_error = last_error,
      .build = build,
      .execute = execute,
      .release = release,
  };
  return &table;
}
