/* The inner loops, of which each instruction set has its own copy. */
#ifndef NORMPLUGIN_LOOPS_H
#define NORMPLUGIN_LOOPS_H

#include <stddef.h>

typedef enum { IDENTITY, RELU, LEAKY_RELU, SILU, GELU, TANH_GELU, ACTIVATION_COUNT } Activation;

/* A matrix with one column per channel. In the plain layout it has a single column. */
typedef struct {
    const float *x;
    const float *residual; /* May be NULL. */
    float *y;              /* May be x. */
    size_t rows, columns;
} Piece;

/* The remaining arrays hold one value per column. */
typedef struct {
    double *mean;
    double *squares; /* The sum of the squared distances from the mean. */
} Moments;

/* (x - centre) * scale + shift. Subtracting first keeps the digits when the mean is large. */
typedef struct {
    float *centre, *scale, *shift;
} Line;

typedef struct {
    const char *name;
    /* The moments of activation(x). Unless it is the identity, those values are left in y. */
    void (*measure)(Piece piece, Activation activation, const float *slope, Moments moments);
    /* y = activation(line(x) + residual) */
    void (*apply)(Piece piece, Line line, Activation activation, const float *slope);
} Loops;

extern const Loops portable_loops, avx2_loops, avx512_loops;

#endif
