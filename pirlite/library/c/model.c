/* An open model, and the functions of interface.h. It includes the rest of this folder. */

#include <stdlib.h>

enum { MOST_PATH_BYTES = 4096, STACK_BYTES = 8 << 20 };

#include "errors.c"
#ifdef _WIN32
#include "system_windows.c"
#else
#include "system_posix.c"
#endif
#include "processor.c"
#include "weights.c"
#include "workers.c"
#include "frame.c"
#include "inputs.c"
#include "normals.c"
#include "call.c"

struct pirlite_model {
    const executable *executable;
    int64_t *code, *registers;
    weights weights;
    pool workers;
    monitor frames;
    frame *idle; /* guarded by `frames` */
};

static int64_t *unpacked(packed_words packed) {
    int64_t *words = malloc(8 * packed.count);
    if (!words) return out_of_memory(8 * packed.count, "the model"), NULL;
    const uint8_t *byte = packed.bytes;
    for (int64_t i = 0, largest = 0; i < packed.count; i++) {
        uint64_t start = *byte & 64 ? largest : 0, bits = *byte & 63;
        for (int shift = 6; *byte++ & 128; shift += 7) bits |= (uint64_t)(*byte & 127) << shift;
        words[i] = (int64_t)(start + (bits >> 1 ^ -(bits & 1)));
        if (words[i] > largest) largest = words[i];
    }
    return words;
}

static void close_model(pirlite_model *m) {
    if (!m) return;
    close_pool(&m->workers);
    close_weights(&m->weights);
    for (frame *f = m->idle, *next; f; f = next) next = f->next_idle, free_frame(f);
    free(m->code);
    free(m->registers);
    free(m);
}

static int prepare_model(pirlite_model *m, int threads, const char *weights_path) {
    if (threads < 0 || threads > MOST_THREADS) {
        return fail("expected from 0 to %d threads, found %d", MOST_THREADS, threads);
    }
    const executable *e = m->executable = choose_executable();
    if (!e || !(m->code = unpacked(e->code)) || !(m->registers = unpacked(e->registers))) return 0;
    m->frames = NEW_MONITOR;
    if (!threads) threads = (int)least(processor_count(), MOST_THREADS);
    m->registers[REGISTER_THREADS] = threads;
    for (const kernel *k = e->kernels; k->in_register; k++) {
        m->registers[k->in_register] = (intptr_t)k->code;
    }
    return open_weights(&m->weights, weights_path, e->constants, m->registers) &&
           open_pool(&m->workers, threads);
}

static pirlite_model *open_model(int threads, const char *weights_path) {
    pirlite_model *m = calloc(1, sizeof *m);
    if (!m) return out_of_memory(sizeof *m, "the model"), NULL;
    if (prepare_model(m, threads, weights_path)) return m;
    close_model(m);
    return NULL;
}

static frame *take_frame(pirlite_model *m) {
    lock(&m->frames);
    frame *f = m->idle;
    if (f) m->idle = f->next_idle;
    unlock(&m->frames);
    return f ? f : new_frame(m->executable, m->registers);
}

static void give_frame_back(pirlite_model *m, frame *f) {
    settle_arena(f);
    lock(&m->frames);
    f->next_idle = m->idle, m->idle = f;
    unlock(&m->frames);
}

static pirlite_tensor *run_model(pirlite_model *m, const pirlite_tensor *inputs, int count) {
    if (!m) return (void)fail("the model is NULL"), NULL;
    if (!check_inputs(inputs, count)) return NULL;
    call c = {m->executable, inputs, take_frame(m), NULL};
    if (!c.frame) return NULL;
    c.results = calloc(1, sizeof *c.results);
    int is_well = c.results ? run_call(&c, m->code, &m->workers)
                            : out_of_memory(sizeof *c.results, "the results");
    give_frame_back(m, c.frame);
    if (is_well) return c.results->tensors;
    free_results(c.results);
    return NULL;
}

static const pirlite_tensor *listed(const pirlite_tensor *tensors, int length, int *count) {
    if (count) *count = length;
    return tensors;
}

#define EXPORT_AS(prefix) \
    EXPORTED int prefix##_version(void) { return PIRLITE_LIBRARY_VERSION; } \
    EXPORTED pirlite_model *prefix##_open(int n, const char *path) { return open_model(n, path); } \
    EXPORTED const pirlite_tensor *prefix##_inputs(int *count) { \
        return listed(INPUTS, INPUT_COUNT, count); \
    } \
    EXPORTED const pirlite_tensor *prefix##_outputs(int *count) { \
        return listed(OUTPUTS, OUTPUT_COUNT, count); \
    } \
    EXPORTED const char *prefix##_instruction_set(const pirlite_model *m) { \
        return m ? m->executable->instruction_set : ""; \
    } \
    EXPORTED pirlite_tensor *prefix##_run(pirlite_model *m, const pirlite_tensor *given, int n) { \
        return run_model(m, given, n); \
    } \
    EXPORTED void prefix##_free_results(pirlite_tensor *all) { free_results((results *)all); } \
    EXPORTED const char *prefix##_last_error(void) { return last_error; } \
    EXPORTED void prefix##_close(pirlite_model *m) { close_model(m); }
