/* The activations, to about one rounding of a float. The polynomials are minimax fits. */

#define LOG2_E 1.44269504f

/* 2^x for x in [-126, 128], where 128 gives infinity. Its relative error is 2e-7. */
INLINE Floats power_of_two(Floats x) {
    /* The sum is rounded to a whole number, and its low bits are the exponent's field. */
    const float rounder = 0x1.8p23f + 127;
    Floats whole = x + rounder, rest = x - (whole - rounder);
    Floats y = rest * 0.00132647426f + 0.00967151802f;
    y = y * rest + 0.0555073376f;
    y = y * rest + 0.24022242f;
    y = y * rest + 0.693146978f;
    return (y * rest + 1) * (Floats)((Bits)whole << 23);
}

/* x / (1 + 2^exponent) */
INLINE Floats gated(Floats x, Floats exponent) {
    return x / (1 + power_of_two(at_most(128, at_least(-64, exponent))));
}

/* max(x, 0) - |x| * P(Z > |x|). The polynomial is the base-2 logarithm of that probability. */
INLINE Floats gelu(Floats x) {
    Floats size = at_most(10, (Floats)((Bits)x & 0x7fffffff));
    Floats y = size * 2.38607258e-05f - 0.000689331552f;
    y = y * size + 0.00782346802f;
    y = y * size - 0.053027609f;
    y = y * size - 0.459041553f;
    y = y * size - 1.15112184f;
    return at_least(0, x) - size * power_of_two(y * size - 1);
}

INLINE Floats activate(Activation activation, Floats x, Floats slope) {
    switch (activation) {
    case RELU:
        return at_least(0, x);
    case LEAKY_RELU:
        return at_least(0, x) + slope * at_most(0, x);
    case SILU:
        return gated(x, x * -LOG2_E);
    case GELU:
        return gelu(x);
    case TANH_GELU: /* (1 + tanh(u)) / 2 is sigmoid(2u), and 1.5958 is 2 * sqrt(2 / pi). */
        return gated(x, x * (x * x * 0.044715f + 1) * (-1.59576912f * LOG2_E));
    default:
        return x;
    }
}

/* Calls `function` with the activation as a constant, so that each gets a loop of its own. */
#define SPECIALIZED(function, activation, ...)                                                    \
    switch (activation) {                                                                         \
    case RELU: function(RELU, __VA_ARGS__); break;                                                \
    case LEAKY_RELU: function(LEAKY_RELU, __VA_ARGS__); break;                                    \
    case SILU: function(SILU, __VA_ARGS__); break;                                                \
    case GELU: function(GELU, __VA_ARGS__); break;                                                \
    case TANH_GELU: function(TANH_GELU, __VA_ARGS__); break;                                      \
    default: function(IDENTITY, __VA_ARGS__);                                                     \
    }
