/* Standard normal numbers, by the Box-Muller transform of SplitMix64. */

#include <math.h>
#include <stdatomic.h>
#include <time.h>

static uint64_t next_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

/* Above 0, and at most 1. */
static double next_uniform(uint64_t *state) { return ((next_bits(state) >> 11) + 1) * 0x1p-53; }

/* It differs from draw to draw, and from process to process. */
static uint64_t fresh_seed(void) {
    static _Atomic uint64_t draws;
    uint64_t parts[] = {draws++, (uint64_t)time(NULL), process_number(), (uintptr_t)&draws};
    uint64_t seed = 0;
    for (int i = 0; i < 4; i++) seed ^= parts[i], seed = next_bits(&seed);
    return seed;
}

/* An op with a seed other than 0 draws the same numbers each time. */
static void draw_normals(double *numbers, int64_t count, uint64_t seed) {
    uint64_t state = seed ? seed : fresh_seed();
    for (int64_t i = 0; i < count; i += 2) {
        double radius = sqrt(-2 * log(next_uniform(&state)));
        double angle = 6.283185307179586 * next_uniform(&state);
        numbers[i] = radius * cos(angle);
        if (i + 1 < count) numbers[i + 1] = radius * sin(angle);
    }
}
