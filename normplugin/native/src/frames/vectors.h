/* Vectors of WIDTH integers, as one or two lanes of 16 bytes, in the notation of GCC and Clang. */
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

typedef uint8_t Bytes __attribute__((vector_size(4 * WIDTH)));
typedef int16_t Words __attribute__((vector_size(4 * WIDTH)));
typedef uint16_t Halves __attribute__((vector_size(4 * WIDTH)));
typedef int32_t Ints __attribute__((vector_size(4 * WIDTH)));
typedef uint32_t Bits __attribute__((vector_size(4 * WIDTH)));
typedef float Floats __attribute__((vector_size(4 * WIDTH)));

/* Each instruction set defines these, and the type `Sums`. */

/* 16, 8 or 4 bytes at each offset. The second lane takes its offsets from 4 further on. */
INLINE Bytes gather_16(const uint8_t *row, const int32_t *offsets);
INLINE Bytes gather_8(const uint8_t *row, const int32_t *offsets);
INLINE Bytes gather_4(const uint8_t *row, const int32_t *offsets);
/* Each lane has a row of its own, and those lie four apart. */
INLINE Bytes from_rows(const uint8_t *const *rows, size_t offset);
INLINE void to_rows(uint8_t *first, size_t pitch, Bytes x);
INLINE Floats load_levels(const uint8_t *from);
/* These hold each value to the range of the narrower type. */
INLINE void store_words_as_levels(uint8_t *to, Words x);
INLINE void store_ints_as_words(int16_t *to, Ints x);

/* These work within each lane. An index of -1 picks a zero. */
INLINE Bytes pick(Bytes x, const int8_t indices[16]);
INLINE Bytes zip_low(Bytes a, Bytes b, int bits);
INLINE Bytes zip_high(Bytes a, Bytes b, int bits);
INLINE Words as_words(Ints a, Ints b);
INLINE Bytes as_levels(Words a, Words b);

INLINE Words upper_product(Words a, Words b);
INLINE Ints lesser(Ints a, Ints b);
INLINE Ints shifted(Ints x, Ints right);
INLINE bool any(Ints conditions);
INLINE Bytes minus_or_zero(Bytes a, Bytes b);
INLINE Floats between(Floats x, Floats low, Floats high);
/* Each integer of the total is the sum of two neighbouring words' products. */
INLINE Sums add_products(Sums sums, Words a, Words b);
INLINE Sums sums_of(Ints x);
INLINE Ints total(Sums sums);
