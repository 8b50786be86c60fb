/* How each type of setting is read: the `parse` members of the table in settings.c. */
#pragma once

#include "config/settings.h"

typedef const char *setting_parser(const struct input *input, void *field);

setting_parser parse_number, parse_duration, parse_switch, parse_path, parse_string, parse_words,
    parse_glob, parse_scripts, parse_interpreter, parse_networks, parse_header_name,
    parse_header_styles, parse_template, parse_choice, parse_redis, parse_env, parse_pattern,
    parse_per, parse_rate, parse_burst, parse_cost, parse_response_tests, parse_ban, parse_status;
