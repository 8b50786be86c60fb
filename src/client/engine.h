/* Search engines, and the robots that plans name: who claims to be one, and who really is. */
#pragma once

#include "client/client.h"

/* For a request that claims to be one, it may wait a moment for a lookup. */
struct robot robot_of_request(const struct config *config, const struct store *store,
                              struct request *request, const struct client *client);
/* Whether it is verified as one of the built-in search engines. */
bool robot_is_engine(const struct robot *robot);
/* Whether it is verified as one of the plan's `hosts`. */
bool robot_is_in_plan(const struct robot *robot, const struct plan *plan);
