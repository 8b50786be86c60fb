/* Names in the DNS, written with no final dot. */
#pragma once

/* Whether it can be a host's name: two labels or more, and no address. */
bool domain_is_valid(const char *name);
/* Whether `name` is `domain` or lies below it. */
bool domain_is_within(const char *name, const char *domain);
/* Its last two labels: example.org for crawl.example.org. */
const char *domain_base(const char *name);
