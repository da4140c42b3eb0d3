/* Vectors of WIDTH lanes, in the notation that GCC and Clang share. */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

typedef float Floats __attribute__((vector_size(4 * WIDTH)));
typedef int32_t Ints __attribute__((vector_size(4 * WIDTH)));
typedef uint32_t Bits __attribute__((vector_size(4 * WIDTH)));

/* Each instruction set defines these four. The last two pass a NaN in x on. */
INLINE Floats load_part(const float *from, size_t lanes, Floats others);
INLINE void store_part(float *to, size_t lanes, Floats x);
INLINE Floats at_least(float low, Floats x);
INLINE Floats at_most(float high, Floats x);

INLINE Floats splat(float value) { return value - (Floats){0}; }

/* Nothing past the first `lanes` is touched: those lanes come from `others`. */
INLINE Floats load(const float *from, size_t lanes, Floats others) {
    if (lanes < WIDTH) return load_part(from, lanes, others);
    Floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(float *to, size_t lanes, Floats x) {
    if (lanes < WIDTH)
        store_part(to, lanes, x);
    else
        memcpy(to, &x, sizeof x);
}

INLINE float total(Floats x) {
    typedef float Four __attribute__((vector_size(16)));
    union {
        Floats whole;
        Four parts[WIDTH / 4];
    } split = {x};
    Four sum = split.parts[0];
    for (int part = 1; part < WIDTH / 4; part++) sum += split.parts[part];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}
