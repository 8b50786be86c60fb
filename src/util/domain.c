#include "util/domain.h"

#include <string.h>

#include "util/text.h"

enum { DOMAIN_SIZE_MAX = 253, DOMAIN_LABEL_MAX = 63 };

bool domain_is_valid(const char *name)
{
    for (const char *label = name;; label++) {
        const size_t size = strspn(label, ALPHANUMERIC "-_");
        if (size == 0 || size > DOMAIN_LABEL_MAX)
            return false;
        if (label[size] != '.')
            return label[size] == '\0' && label != name && !string_consists_of(label, DIGITS) &&
                   strlen(name) <= DOMAIN_SIZE_MAX;
        label += size;
    }
}

bool domain_is_within(const char *name, const char *domain)
{
    if (strlen(name) < strlen(domain))
        return false;
    const char *end = name + (strlen(name) - strlen(domain));
    return (end == name || end[-1] == '.') && string_is(end, domain);
}

const char *domain_base(const char *name)
{
    const char *last = strrchr(name, '.');
    const char *before = last != nullptr ? memrchr(name, '.', (size_t)(last - name)) : nullptr;
    return before != nullptr ? before + 1 : name;
}
