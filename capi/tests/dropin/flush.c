/* A library that makes its program flush subnormal numbers to zero, as Intel's compilers and -Ofast do. */
#include <float.h>
#include <stdlib.h>

__attribute__((constructor)) static void flush_to_zero(void)
{
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    unsigned long control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1ul << 24));
#else
    return; /* Other processors have no such mode. */
#endif
    volatile double least = DBL_MIN;
    if (least / 2 != 0)
        abort();
}
