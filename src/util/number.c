#include "util/number.h"

#include <assert.h>
#include <stdckdint.h>

/* Long multiplication, dividing as it goes: 32-bit machines have no 128-bit integer. */
static struct quotient multiply_divide_wide(int64_t a, int64_t b, int64_t divisor)
{
    struct quotient result = {0, 0};
    for (int bit = 62; bit >= 0; bit--) {
        const int64_t addend = (b >> bit) & 1 ? a : 0;
        const int64_t rest = 2 * result.rest + addend;
        result = (struct quotient){2 * result.whole + rest / divisor, rest % divisor};
        if (result.whole >= NUMBER_HUGE)
            return (struct quotient){NUMBER_HUGE, 0};
    }
    return result;
}

struct quotient multiply_divide(int64_t a, int64_t b, int64_t divisor)
{
    assert(divisor > 0);
    int64_t product = 0;
    if (ckd_mul(&product, a, b))
        return multiply_divide_wide(a, b, divisor);
    return (struct quotient){min64(product / divisor, NUMBER_HUGE), product % divisor};
}

/* FNV-1a. Stored ids derive from this function and the next, so neither may change. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    uint64_t hash = seed ^ UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* One step of SplitMix64. */
uint64_t hash_pair(uint64_t first, uint64_t second)
{
    uint64_t hash = first + (second + 1) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ (hash >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ (hash >> 27)) * UINT64_C(0x94d049bb133111eb);
    return hash ^ (hash >> 31);
}
