/* Checks a call's inputs, since the kernels trust their types. */

static int check_shape(const pirlite_tensor *given, const pirlite_tensor *wanted) {
    if (given->rank != wanted->rank || (given->rank && !given->shape)) {
        return fail("input '%s': expected %d sizes, found %d", wanted->name, wanted->rank,
                    given->shape ? given->rank : 0);
    }
    int64_t room = LARGEST_SIZE;
    for (int axis = 0; axis < given->rank; axis++) {
        int64_t size = given->shape[axis];
        room /= size > 1 ? size : 1;
        if (size >= 0 && room && (wanted->shape[axis] < 0 || size == wanted->shape[axis])) continue;
        (void)fail("input '%s': expected shape ", wanted->name);
        add_shape_to_error(wanted);
        add_to_error(room ? ", found " : " that could fit in memory, found ");
        add_shape_to_error(given);
        return 0;
    }
    return 1;
}

static int check_input(const pirlite_tensor *given, int index) {
    const pirlite_tensor *wanted = &INPUTS[index];
    if (given->name && strcmp(given->name, wanted->name)) {
        return fail("expected '%s' as input %d, found '%s'", wanted->name, index, given->name);
    }
    if (given->dtype != wanted->dtype) {
        return fail("input '%s': expected dtype %s, which is %d, found %d", wanted->name,
                    DTYPES[wanted->dtype].name, wanted->dtype, given->dtype);
    }
    if (!check_shape(given, wanted)) return 0;
    int is_empty = 0, bytes = DTYPES[wanted->dtype].bytes;
    for (int axis = 0; axis < given->rank; axis++) is_empty |= !given->shape[axis];
    if (!given->data && !is_empty) return fail("input '%s': its data is NULL", wanted->name);
    return (uintptr_t)given->data % bytes == 0 ||
           fail("input '%s': its data is not aligned to %d bytes", wanted->name, bytes);
}

static int check_inputs(const pirlite_tensor *inputs, int count) {
    if (count != INPUT_COUNT || (count && !inputs)) {
        return fail("expected %d inputs, found %d", INPUT_COUNT, inputs ? count : 0);
    }
    for (int i = 0; i < count; i++) {
        if (!check_input(&inputs[i], i)) return 0;
    }
    for (const equal_sizes *e = EQUAL_SIZES; e->name; e++) {
        long long size = inputs[e->input].shape[e->axis];
        long long other = inputs[e->other_input].shape[e->other_axis];
        if (size == other) continue;
        return fail("size '%s' is %lld on axis %d of input '%s', but %lld on axis %d of input '%s'",
                    e->name, size, e->axis, INPUTS[e->input].name, other, e->other_axis,
                    INPUTS[e->other_input].name);
    }
    return 1;
}
