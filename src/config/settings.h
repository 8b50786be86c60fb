/* Every setting, defined once, and the state that reading a file needs. Private to config/. */
#pragma once

#include "config/config.h"

enum section { SECTION_SERVER, SECTION_STORE, SECTION_APP, SECTION_LIMIT, SECTION_PLAN, SECTIONS };

enum { SETTINGS_MAX = 64, CONCURRENT_AUTO = 4096 };

/* One line's value on its way into the config. */
struct input {
    struct config *config;
    struct arena *arena;
    const char *folder; /* of the config, for relative paths */
    const struct setting *setting;
    const char *plan; /* in rate.PLAN, or nullptr */
    struct position position;
    char *value; /* it and `plan` live in the arena */
};

/* Stores the value in `field`. Returns nullptr, or what would be right. */
typedef const char *setting_parser(const struct input *input, void *field);

setting_parser parse_number, parse_duration, parse_switch, parse_path, parse_string, parse_words,
    parse_glob, parse_scripts, parse_interpreter, parse_networks, parse_header_name,
    parse_header_styles, parse_template, parse_choice, parse_redis, parse_env, parse_pattern,
    parse_per, parse_rate, parse_burst, parse_cost, parse_response_tests, parse_ban, parse_status,
    parse_concurrent, parse_hosts;

struct setting {
    const char *name;
    setting_parser *parse;
    size_t offset;
    size_t position_offset;     /* of a member that keeps where it was given, or 0 */
    const char *const *choices; /* the names of an enum's values */
    const char *preset;         /* the default, as it would be written */
    int64_t lowest;
    int64_t highest;
    enum section section;
    bool repeats;
    bool by_plan;
    bool secret; /* never echoed in a message */
};

/* Up to one with no name. */
extern const struct setting settings[];

struct loader {
    struct config *config;
    const char *folder;    /* of the file in hand */
    enum section section;  /* SECTIONS before the first and inside a bad one */
    void *target;          /* the section's struct */
    struct position title; /* of the section; its line is 0 before the first */
    bool section_has_lines;
    bool section_has_errors;
    int setting_lines[SETTINGS_MAX]; /* where the section gave each setting */
    struct {
        struct title {
            const char *text;
            struct position position;
        } *items;
        size_t count;
    } titles;
    int error_count;
};

[[gnu::format(printf, 3, 4)]]
void loader_error(struct loader *loader, struct position position, const char *format, ...);
/* Where this section gave a setting. The line is 0 if it did not. */
struct position loader_position(const struct loader *loader, const char *name);

/* Checks that the section's settings fit together, and derives what follows from them. */
void finish_section(struct loader *loader);
/* The same for the sections of all files together. */
void finish_config(struct loader *loader);
