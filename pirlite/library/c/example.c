/* Runs the model "@name@" on zeros, and prints the shapes of its outputs.

   @command@ */

#include <stdio.h>
#include <stdlib.h>

#include "@name@.h"

int main(void) {
    pirlite_model *model = pirlite_@name@_open(0, NULL);
    if (!model) {
        fprintf(stderr, "%s\n", pirlite_@name@_last_error());
        return 1;
    }

    /* Put your own data here. The header says which sizes may change. */
@inputs@
    pirlite_tensor *results = pirlite_@name@_run(model, inputs, input_count);
    int output_count, has_failed = !results;
    pirlite_@name@_outputs(&output_count);
    if (has_failed) fprintf(stderr, "%s\n", pirlite_@name@_last_error());
    for (int i = 0; results && i < output_count; i++) {
        printf("%s:", results[i].name);
        for (int axis = 0; axis < results[i].rank; axis++) {
            printf(" %lld", (long long)results[i].shape[axis]);
        }
        printf("\n");
    }

    pirlite_@name@_free_results(results);
    for (int i = 0; i < input_count; i++) free((void *)inputs[i].data);
    pirlite_@name@_close(model);
    return has_failed;
}
