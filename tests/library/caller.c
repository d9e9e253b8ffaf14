/* Runs a model of float32 from the file "inputs" to the file "outputs". Each tensor in them is its
   sizes and then its elements. It prints the instruction set. */

#include <stdio.h>
#include <stdlib.h>

#include "net.h"

static size_t size_of(const pirlite_tensor *tensor) {
    size_t size = 1;
    for (int axis = 0; axis < tensor->rank; axis++) size *= tensor->shape[axis];
    return size;
}

int main(void) {
    static int64_t shapes[8][8];
    pirlite_tensor inputs[8];
    int count;
    const pirlite_tensor *wanted = pirlite_net_inputs(&count);
    FILE *file = fopen("inputs", "rb");
    for (int i = 0; i < count; i++) {
        inputs[i] = wanted[i], inputs[i].shape = shapes[i];
        if (fread(shapes[i], 8, wanted[i].rank, file) != (size_t)wanted[i].rank) return 2;
        inputs[i].data = malloc(4 * size_of(&inputs[i]));
        if (!fread((void *)inputs[i].data, 4, size_of(&inputs[i]), file)) return 2;
    }

    pirlite_model *model = pirlite_net_open(3, NULL);
    pirlite_tensor *results = model ? pirlite_net_run(model, inputs, count) : NULL;
    if (!results) return puts(pirlite_net_last_error()), 1;
    puts(pirlite_net_instruction_set(model));
    pirlite_net_close(model);

    file = fopen("outputs", "wb");
    pirlite_net_outputs(&count);
    for (int i = 0; i < count; i++) {
        fwrite(results[i].shape, 8, results[i].rank, file);
        fwrite(results[i].data, 4, size_of(&results[i]), file);
    }
    pirlite_net_free_results(results);
    return fclose(file);
}
