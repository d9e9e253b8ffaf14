/* One call: runs the host function, and serves its requests. See runtime/instance.py. */

/* The caller gets the tensors, which come first. No array may be empty in C. */
typedef struct {
    pirlite_tensor tensors[OUTPUT_COUNT + 1];
    void *memory[OUTPUT_COUNT + 1];
    int64_t sizes[OUTPUT_RANKS + 1];
} results;

typedef struct {
    const executable *executable;
    const pirlite_tensor *inputs;
    frame *frame;
    results *results;
} call;

static void free_results(results *all) {
    for (int i = 0; all && i < OUTPUT_COUNT; i++) free(all->memory[i]);
    free(all);
}

static int new_result(call *c, int index) {
    const result *wanted = &c->executable->results[index];
    int64_t *r = c->frame->registers, bytes = wanted->item_bytes;
    for (int axis = 0; axis < wanted->made_rank; axis++) bytes *= r[wanted->made[axis]];
    void *memory = c->results->memory[index] = malloc(bytes + ALIGNMENT);
    if (!memory) return out_of_memory(bytes, OUTPUTS[index].name);
    r[wanted->address] = ((intptr_t)memory + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return 1;
}

static int fail_at_op(const call *c, const char *problem, int message) {
    (void)fail("%s at %s", problem, MESSAGES[message]);
    for (int i = 0; i < INPUT_COUNT; i++) {
        add_to_error("%s input '%s' has shape ", i ? "," : ";", INPUTS[i].name);
        add_shape_to_error(&c->inputs[i]);
    }
    return 0;
}

static int serve(call *c, request asked) {
    int64_t *r = c->frame->registers;
    switch (asked.kind) {
    case NEW_RESULT:
        return new_result(c, asked.subject);
    case DRAW:
        draw_normals((double *)(intptr_t)r[asked.subject], r[asked.size], r[asked.seed]);
        return 1;
    case BAD_SIZES:
        return fail_at_op(c, "the sizes do not fit", asked.subject);
    case BAD_DATA:
        return fail_at_op(c, "an index or another value is out of range", asked.subject);
    default: /* TOO_LARGE. A call starts with a lower limit, which most tensors are within. */
        if (r[REGISTER_BYTE_LIMIT] >= TENSOR_BYTE_LIMIT) {
            return fail_at_op(c, "a tensor is over the limit of bytes", asked.subject);
        }
        r[REGISTER_BYTE_LIMIT] = TENSOR_BYTE_LIMIT;
        return 1;
    }
}

static int run_host_function(call *c, pool *workers) {
    int64_t *r = c->frame->registers, *shared = NULL, stop;
    int is_well = 1;
    while (is_well && (stop = resume(r, r + c->executable->entry, shared)) != FINISHED) {
        give_workers_back(workers, shared); /* asking again wakes any that have gone to sleep */
        shared = NULL;
        if (stop == NEEDS_WORKERS) shared = take_workers(workers);
        else if (stop == NEEDS_MEMORY) is_well = grow_arena(c->frame, c->executable);
        else if (stop != PAUSE) is_well = serve(c, c->executable->requests[stop]);
    }
    give_workers_back(workers, shared);
    return is_well;
}

static int run_call(call *c, const int64_t *code, pool *workers) {
    const result *wanted = c->executable->results;
    int64_t *r = c->frame->registers, *next = r + c->executable->entry;
    *next++ = (intptr_t)code;
    for (int i = 0; i < INPUT_COUNT; i++) {
        *next++ = (intptr_t)c->inputs[i].data;
        for (int axis = 0; axis < INPUTS[i].rank; axis++) *next++ = c->inputs[i].shape[axis];
    }
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        if (wanted[i].is_early && !new_result(c, i)) return 0;
    }
    if (!run_host_function(c, workers)) return 0;

    int64_t *sizes = c->results->sizes;
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        pirlite_tensor *tensor = &c->results->tensors[i];
        *tensor = OUTPUTS[i];
        tensor->shape = sizes, tensor->data = (void *)(intptr_t)r[wanted[i].address];
        for (int axis = 0; axis < tensor->rank; axis++) *sizes++ = r[wanted[i].shape[axis]];
    }
    return 1;
}
