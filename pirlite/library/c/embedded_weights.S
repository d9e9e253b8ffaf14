/* Puts the file "weights" into the library's read-only data. */

#if defined(__APPLE__)
#define embedded_weights _embedded_weights
    .const
    .private_extern embedded_weights
#elif defined(_WIN32)
    .section .rdata, "dr"
#else
    .section .note.GNU-stack, "", %progbits
    .section .rodata
    .hidden embedded_weights
#endif
    .globl embedded_weights
    .balign 64
embedded_weights:
    .incbin "weights"
