/* Reads a handwritten digit from a grey PGM image, with the digits model as a library.

       pirlite build examples/digits --output dist/libdigits.so
       cc examples/classify.c -Idist dist/libdigits.so -Wl,-rpath,'$ORIGIN' -o dist/classify
       dist/classify examples/digits/seven.pgm */

#include <stdio.h>

#include "digits.h"

enum { SIDE = 8 };

/* Each of the model's pixels is the mean of a square of the image, from 0 to 1. */
static int read_image(FILE *file, float pixels[SIDE][SIDE]) {
    int width, height, white;
    if (fscanf(file, "P5 %5d %5d %3d", &width, &height, &white) != 3) return 0;
    if (width < SIDE || height < SIDE || width % SIDE || height % SIDE || white != 255) return 0;
    fgetc(file);
    int wide = width / SIDE, tall = height / SIDE;
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            int ink = fgetc(file);
            if (ink == EOF) return 0;
            pixels[y / tall][x / wide] += ink / (255.0f * wide * tall);
        }
    }
    return 1;
}

int main(int count, char **arguments) {
    float pixels[SIDE][SIDE] = {{0}};
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
    int is_read = file && read_image(file, pixels);
    if (file) fclose(file);
    if (!is_read) {
        fprintf(stderr, "give an 8-bit binary PGM file without comments, with sides that 8 divides\n");
        return 2;
    }

    int64_t shape[] = {1, 1, SIDE, SIDE};
    pirlite_tensor image = {"image", PIRLITE_TENSOR_FLOAT32, 4, shape, pixels};
    pirlite_model *model = pirlite_digits_open(1, NULL);
    pirlite_tensor *results = model ? pirlite_digits_run(model, &image, 1) : NULL;
    pirlite_digits_close(model);
    if (!results) {
        fprintf(stderr, "%s\n", pirlite_digits_last_error());
        return 1;
    }

    const float *scores = results[0].data;
    int best = 0;
    for (int digit = 1; digit < results[0].shape[1]; digit++) {
        if (scores[digit] > scores[best]) best = digit;
    }
    printf("%d (%.1f%%)\n", best, 100 * scores[best]);
    pirlite_digits_free_results(results);
    return 0;
}
