#include "worker/worker.h"

/* It takes no arguments, because web servers make arguments out of query strings. */
int main(void)
{
    return plain_run();
}
