/* Chooses the executable that suits this processor. platforms.py says what each word's bits mean. */

#if defined(__x86_64__)
#include <cpuid.h>

static void read_features(uint32_t *words) {
    unsigned a, b, c, d, has_xgetbv = 1u << 27;
    __cpuid(1, a, b, c, d);
    words[0] = c;
    if (c & has_xgetbv) __asm__("xgetbv" : "=a"(words[1]), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return;
    words[2] = b, words[3] = c;
    if (a >= 1) __cpuid_count(7, 1, words[4], b, c, d);
}
#elif defined(__linux__)
#include <sys/auxv.h>

static void read_features(uint32_t *words) { words[0] = (uint32_t)getauxval(AT_HWCAP); }
#else
/* Each of Apple's Arm processors has all that pirlite uses. */
static void read_features(uint32_t *words) { words[0] = UINT32_MAX; }
#endif

/* They are listed from the fastest down. */
static const executable *choose_executable(void) {
    uint32_t features[FEATURE_WORDS] = {0};
    read_features(features);
    for (int i = 0; i < EXECUTABLE_COUNT; i++) {
        uint32_t missing = 0;
        for (int word = 0; word < FEATURE_WORDS; word++) {
            missing |= EXECUTABLES[i].needs[word] & ~features[word];
        }
        if (!missing) return &EXECUTABLES[i];
    }
    (void)fail("this library needs a processor with %s; build it for older instruction sets too",
               EXECUTABLES[EXECUTABLE_COUNT - 1].instruction_set);
    return NULL;
}
