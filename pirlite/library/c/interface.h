/* The model "@name@", as a library that pirlite built.

@signature@

   Every such library has these functions, and exports each a second time without the model's name,
   as pirlite_open, pirlite_run and so on. Those names are for dlsym and its like. */

#ifndef PIRLITE_LIBRARY_OF_@name@
#define PIRLITE_LIBRARY_OF_@name@

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef PIRLITE_LIBRARY_VERSION
#define PIRLITE_LIBRARY_VERSION 1

/* The numbers are ONNX's. A bool is one byte that holds 0 or 1. */
enum {
    PIRLITE_TENSOR_FLOAT32 = 1,
    PIRLITE_TENSOR_UINT8 = 2,
    PIRLITE_TENSOR_INT8 = 3,
    PIRLITE_TENSOR_INT16 = 5,
    PIRLITE_TENSOR_INT32 = 6,
    PIRLITE_TENSOR_INT64 = 7,
    PIRLITE_TENSOR_BOOL = 9,
    PIRLITE_TENSOR_FLOAT16 = 10,
    PIRLITE_TENSOR_FLOAT64 = 11,
    PIRLITE_TENSOR_BFLOAT16 = 16
};

/* The elements are dense, in row-major order. Names are in UTF-8. */
typedef struct pirlite_tensor {
    const char *name;
    int32_t dtype;
    int32_t rank;
    const int64_t *shape;
    const void *data;
} pirlite_tensor;

typedef struct pirlite_model pirlite_model;
#endif

/* The PIRLITE_LIBRARY_VERSION that the library was built with. */
int pirlite_@name@_version(void);

/* Opens the model, or gives NULL. 0 threads means one for each processor. If the weights are in a
   file of their own, `weights` is its path in UTF-8, or NULL for the one beside the library. */
pirlite_model *pirlite_@name@_open(int threads, const char *weights);

/* The inputs and the outputs, in order, without data. A size of -1 may differ from call to call. */
const pirlite_tensor *pirlite_@name@_inputs(int *count);
const pirlite_tensor *pirlite_@name@_outputs(int *count);

/* The instruction set that was chosen for this processor, such as "avx2". */
const char *pirlite_@name@_instruction_set(const pirlite_model *model);

/* Gives an array with a tensor for each output, or NULL. The inputs come in order, and are only
   read. Their names may be NULL. Several threads may run one model at once. */
pirlite_tensor *pirlite_@name@_run(pirlite_model *model, const pirlite_tensor *inputs, int count);

/* Frees all that a run gave. Until then the results stay valid, even if the model is closed. */
void pirlite_@name@_free_results(pirlite_tensor *results);

/* Why this thread last got NULL. The text is valid until that happens again. */
const char *pirlite_@name@_last_error(void);

/* No thread may be running the model. */
void pirlite_@name@_close(pirlite_model *model);

#ifdef __cplusplus
}
#endif
#endif
