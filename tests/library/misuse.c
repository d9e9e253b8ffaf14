/* Uses two libraries at once, makes each mistake that a caller can, and prints the messages. Then
   it opens, runs and closes one a thousand times. It is built with AddressSanitizer, on Linux. */

#include <assert.h>
#include <stdio.h>

#include "twice.h"
#include "wide.h"

static float numbers[2048] = {1, 2};

static void refused(pirlite_model *model, pirlite_tensor input, int count) {
    assert(!pirlite_wide_run(model, &input, count));
    puts(pirlite_wide_last_error());
}

static int mapping_count(void) {
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; (letter = fgetc(maps)) != EOF;) lines += letter == '\n';
    fclose(maps);
    return lines;
}

int main(void) {
    int64_t shape[] = {1024, 2};
    pirlite_tensor good = {"x", PIRLITE_TENSOR_FLOAT32, 2, shape, numbers}, bad;
    pirlite_model *wide = pirlite_wide_open(2, NULL), *twice = pirlite_twice_open(2, NULL);
    pirlite_tensor *sums = pirlite_wide_run(wide, &good, 1);
    pirlite_tensor *doubled = pirlite_twice_run(twice, &good, 1);
    printf("%g %g\n", ((const float *)sums->data)[0], ((const float *)doubled->data)[1]);
    pirlite_wide_free_results(sums), pirlite_twice_free_results(doubled);
    pirlite_twice_close(twice);

    refused(NULL, good, 1);
    refused(wide, good, 0);
    bad = good, bad.name = "y", refused(wide, bad, 1);
    bad = good, bad.dtype = PIRLITE_TENSOR_INT64, refused(wide, bad, 1);
    bad = good, bad.rank = 1, refused(wide, bad, 1);
    bad = good, bad.shape = NULL, refused(wide, bad, 1);
    bad = good, bad.shape = (int64_t[]){1, 3}, refused(wide, bad, 1);
    bad = good, bad.shape = (int64_t[]){-1, 2}, refused(wide, bad, 1);
    bad = good, bad.shape = (int64_t[]){INT64_MAX, 2}, refused(wide, bad, 1);
    bad = good, bad.data = NULL, refused(wide, bad, 1);
    bad = good, bad.data = (char *)numbers + 1, refused(wide, bad, 1);
    assert(!pirlite_wide_open(-1, NULL)), puts(pirlite_wide_last_error());
    assert(!pirlite_twice_open(1, "other")), puts(pirlite_twice_last_error());
    pirlite_wide_close(wide), pirlite_wide_close(NULL), pirlite_wide_free_results(NULL);

    int before = mapping_count();
    for (int cycle = 0; cycle < 1000; cycle++) {
        wide = pirlite_wide_open(2, NULL);
        assert((sums = pirlite_wide_run(wide, &good, 1)));
        pirlite_wide_close(wide);
        assert(((const float *)sums->data)[0] == 5);
        pirlite_wide_free_results(sums);
    }
    assert(mapping_count() < before + 100);
}
