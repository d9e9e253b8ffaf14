/* The form in which tables.py describes a model to the rest of this folder. */

#include <stddef.h>
#include <stdint.h>

/* Two axes of the inputs whose sizes have one name. */
typedef struct {
    const char *name;
    int32_t input, axis, other_input, other_axis;
} equal_sizes;

/* Integers in zigzag form, low bits first. A byte's top bit says that another follows. In an
   integer's first byte, the next bit says that it counts from the largest so far. */
typedef struct {
    const uint8_t *bytes;
    int64_t count;
} packed_words;

typedef struct {
    int32_t in_register;
    void (*code)(void);
} kernel;

/* An array of [batch, panels, depth, width] words of 32 bits. */
typedef struct {
    int32_t panels, depth, width;
} panel_layout;

/* With a batch of 0 it is used where it lies. Otherwise it is repacked when the model opens. */
typedef struct {
    int32_t in_register, batch;
    int64_t offset;
    panel_layout stored, wanted;
    int32_t widens; /* from int8 to int16 */
} constant;

/* Its fields are registers. The memory has the shape `made`, and the caller sees `shape`. */
typedef struct {
    int32_t address, is_early, item_bytes, made_rank;
    const int32_t *made, *shape;
} result;

/* Why a host function has stopped. `subject` is a result, a message, or for DRAW a register. */
typedef struct {
    enum { NEW_RESULT, DRAW, BAD_SIZES, BAD_DATA, TOO_LARGE } kind;
    int32_t subject, size, seed;
} request;

/* The model as compiled for one instruction set. A register of 0 ends a list. */
typedef struct {
    const char *instruction_set;
    uint32_t needs[FEATURE_WORDS];
    packed_words code, registers;
    int32_t entry, most_blocks, most_arguments;
    const kernel *kernels;
    const constant *constants;
    const result *results;
    const request *requests;
} executable;

/* The machine that runs host functions, and the loop of its workers. LLVM compiles them. */
int64_t resume(int64_t *registers, int64_t *entry, int64_t *shared);
void worker_loop(int64_t *shared, int64_t thread);

extern const uint8_t embedded_weights[];
