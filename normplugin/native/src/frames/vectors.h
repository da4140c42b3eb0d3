/* Vectors of WIDTH integers, in lanes of 16 bytes, in the notation of GCC and Clang. */
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 4")

typedef uint8_t Bytes __attribute__((vector_size(4 * WIDTH)));
typedef int16_t Words __attribute__((vector_size(4 * WIDTH)));
typedef uint16_t Halves __attribute__((vector_size(4 * WIDTH)));
typedef int32_t Ints __attribute__((vector_size(4 * WIDTH)));
typedef uint32_t Bits __attribute__((vector_size(4 * WIDTH)));
typedef int64_t Longs __attribute__((vector_size(4 * WIDTH)));
typedef float Floats __attribute__((vector_size(4 * WIDTH)));

/* Each instruction set defines these, and the type `Sums`. */

/* 16, 8 or 4 bytes at each offset. Each lane takes its offsets from 4 further on. */
INLINE Bytes gather_16(const uint8_t *row, const int32_t *offsets);
INLINE Bytes gather_8(const uint8_t *row, const int32_t *offsets);
INLINE Bytes gather_4(const uint8_t *row, const int32_t *offsets);
/* Each lane has a row of its own, and those lie four apart. It loads RUNS vectors, which start
 * `stride` bytes apart in the rows. */
INLINE void from_rows(const uint8_t *const *rows, size_t offset, size_t stride, Bytes *runs);
INLINE void to_rows(uint8_t *first, size_t pitch, Bytes x);
INLINE Bytes in_each_lane(const int8_t *from);
INLINE Floats load_levels(const uint8_t *from);
/* These hold each value to the range of the narrower type. */
INLINE void store_words_as_levels(uint8_t *to, Words x);
INLINE void store_ints_as_words(int16_t *to, Ints x);

/* These work within each lane. An index of -1 picks a zero. */
INLINE Bytes pick_each(Bytes x, Bytes indices);
INLINE Bytes zip_low(Bytes a, Bytes b, int bits);
INLINE Bytes zip_high(Bytes a, Bytes b, int bits);
INLINE Words as_words(Ints a, Ints b);
INLINE Bytes as_levels(Words a, Words b);

INLINE Words upper_product(Words a, Words b);
INLINE Ints lesser(Ints a, Ints b);
INLINE Ints shifted(Ints x, Ints right);
INLINE bool any_less(Ints a, Ints b);
INLINE Bytes minus_or_zero(Bytes a, Bytes b);
INLINE Floats between(Floats x, Floats low, Floats high);
/* Each integer of the total is the sum of two neighbouring words' products. */
INLINE Sums add_products(Sums sums, Words a, Words b);
INLINE Sums sums_of(Ints x);
INLINE Ints total(Sums sums);
