/* A device or an engine for pirlite, as a C shared library.
 *
 * Export `pirlite_device`, `pirlite_engine` or both. Each returns a table that lives as long as the
 * library does.
 *
 * A function returns 0 if it succeeds. Several threads may call at once. A function may be NULL
 * unless it is marked as required. Later versions only add fields at the end.
 */
#ifndef PIRLITE_H
#define PIRLITE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIRLITE_VERSION 1

#ifdef _WIN32
#define PIRLITE_EXPORT __declspec(dllexport)
#else
#define PIRLITE_EXPORT __attribute__((visibility("default")))
#endif

typedef int32_t PirliteStatus;

enum { PIRLITE_BUFFER, PIRLITE_INT32, PIRLITE_INT64, PIRLITE_FLOAT32, PIRLITE_FLOAT64 };

typedef struct {
  int64_t type;
  union {
    void *buffer;
    int32_t int32;
    int64_t int64;
    float float32;
    double float64;
  } value;
} PirliteArgument;

/* All but `count` and `describe` act on the calling thread's current device. */
typedef struct {
  uint32_t size;    /* sizeof(PirliteDevice) */
  uint32_t version; /* PIRLITE_VERSION */
  const char *name;
  const char *language;   /* of the source that `compile` gets: "c", "opencl", "cuda" or NULL */
  const char *passes;     /* a pipeline that stands for the default one, or NULL */
  const char *dtypes;     /* that kernels may compute in, as in "float32,int32,bool"; NULL is all */
  int64_t max_block_size; /* 0 is 256 */

  /* The reason for the calling thread's last failure. */
  const char *(*last_error)(void);

  /* Without `count` there is one device. With it, `current` and `set_current` are required. */
  PirliteStatus (*count)(int32_t *count);
  PirliteStatus (*describe)(int32_t index, const char **text);
  PirliteStatus (*current)(int32_t *index);
  PirliteStatus (*set_current)(int32_t index);

  /* Required. When `copy_to_device` returns, the host's memory may be changed. */
  PirliteStatus (*allocate)(uint64_t size, void **buffer);
  PirliteStatus (*free)(void *buffer);
  PirliteStatus (*copy_to_device)(void *buffer, const void *host, uint64_t size, void *stream);
  PirliteStatus (*copy_to_host)(void *host, void *buffer, uint64_t size, void *stream);
  PirliteStatus (*copy_on_device)(void *target, void *source, uint64_t size, void *stream);

  /* All of these, or none if work is done when a function returns. */
  PirliteStatus (*create_stream)(void **stream);
  PirliteStatus (*destroy_stream)(void *stream);
  PirliteStatus (*synchronize)(void *stream);
  PirliteStatus (*record_event)(void *stream, void **event);
  PirliteStatus (*wait_event)(void *stream, void *event);
  PirliteStatus (*synchronize_event)(void *event);
  PirliteStatus (*destroy_event)(void *event);

  /* With a language, all but `unload` are required. */
  PirliteStatus (*compile)(const char *source, void **module);
  PirliteStatus (*function)(void *module, const char *name, void **kernel);
  PirliteStatus (*unload)(void *module);
  PirliteStatus (*launch)(void *kernel, const PirliteArgument *arguments, int64_t count,
                          const int64_t grid[3], const int64_t block[3],
                          int64_t shared_memory_bytes, void *stream);
} PirliteDevice;

PIRLITE_EXPORT const PirliteDevice *pirlite_device(void);

typedef struct {
  const char *name;
  const char *dtype; /* as NumPy calls it, such as "float32" */
  int64_t rank;
  const int64_t *shape; /* -1 is a size that is known only at run time */
  int64_t bytes;
  void *data; /* dense and read-only; on a device, its buffer; NULL where only the type is given */
} PirliteTensor;

/* Valid until the function that gets it returns. A weight's data stays until `release`. */
typedef struct {
  int64_t count;
  const PirliteTensor *items;
} PirliteTensors;

/* Gives the memory of an output, which has its declared dtype and rank. Call it once for each. */
typedef PirliteStatus (*PirliteAllocate)(int64_t index, const int64_t *shape, void **data);

typedef struct {
  uint32_t size;    /* sizeof(PirliteEngine) */
  uint32_t version; /* PIRLITE_VERSION */
  const char *name;
  const char *place;       /* of its inputs and outputs; NULL is "cpu" */
  int64_t min_region_size; /* 0 is 3 */

  const char *(*last_error)(void);

  /* Unlike the rest, it returns 1 for yes and 0 for no. The attributes are a JSON object,
     in which a float may also be Infinity, -Infinity or NaN. */
  int32_t (*supports)(const char *op, const char *attributes, const PirliteTensors *operands,
                      const PirliteTensors *results);
  /* Required. `program` is the region in pirlite's text, or NULL. Weights are on the host. */
  PirliteStatus (*build)(const char *program, const PirliteTensors *inputs,
                         const PirliteTensors *outputs, const PirliteTensors *weights, void **built);
  /* Required. On a device, its work goes on `stream`. */
  PirliteStatus (*execute)(void *built, const PirliteTensors *inputs, PirliteAllocate allocate,
                           void *stream);
  PirliteStatus (*release)(void *built);
} PirliteEngine;

PIRLITE_EXPORT const PirliteEngine *pirlite_engine(void);

#ifdef __cplusplus
}
#endif

#endif
