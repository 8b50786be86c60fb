#include "client/engine.h"

bool engine_is_verified(const struct config *, const struct store *, const struct request *,
                        const struct client *)
{
    return false;
}
