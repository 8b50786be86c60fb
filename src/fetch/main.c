#include <signal.h>
#include <sysexits.h>

#include "fetch/fetch.h"
#include "util/log.h"

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then one more full disk */
    log_set_name("fcgilimit-fetch");
    struct options options;
    int status = options_read(&options, argc, argv);
    if (status == EX_OK && options.requests.count > 0)
        status = fetch_all(&options);
    options_free(&options);
    return status;
}
