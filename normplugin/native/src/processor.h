/* What an x86 processor runs. __builtin_cpu_supports finds nothing when zig is the compiler. */
#ifdef __x86_64__
#include <cpuid.h>
#include <stdbool.h>

enum { AVX2 = 1, AVX512F = 2, AVX512BW = 4, ASKED = 8 };

static inline int ask_processor(void) {
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_FMA)) return 0;
    /* The system has to save the wide registers too. */
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if ((saved & 6) != 6 || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    int found = b & bit_AVX2 ? AVX2 : 0;
    if ((saved & 0xe0) != 0xe0 || !(b & bit_AVX512F)) return found;
    return found | AVX512F | (b & bit_AVX512BW ? AVX512BW : 0);
}

/* The answer is kept, as asking is slow in a virtual machine. */
static inline bool processor_has(int set) {
    static _Atomic int known;
    if (!known) known = ask_processor() | ASKED;
    return known & set;
}
#endif
