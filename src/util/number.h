/* Integer arithmetic that neither rounds nor overflows by surprise. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Where sums and products saturate. A few of these can still be added without overflow. */
constexpr int64_t NUMBER_HUGE = INT64_C(1) << 60;

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* For dividend >= 0 and divisor > 0. */
static inline int64_t divide_up(int64_t dividend, int64_t divisor)
{
    return dividend / divisor + (dividend % divisor != 0);
}

/* -1, 0 or 1, as qsort wants. */
static inline int compare64(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

struct quotient {
    int64_t whole;
    int64_t rest;
};

/* a * b / divisor, exactly, for operands from 0 to NUMBER_HUGE. Saturates at NUMBER_HUGE. */
struct quotient multiply_divide(int64_t a, int64_t b, int64_t divisor);

/* A quick hash with no key, for text that the admin wrote. `seed` chains hashes. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
/* Derives one well-mixed id from two. */
uint64_t hash_pair(uint64_t first, uint64_t second);
