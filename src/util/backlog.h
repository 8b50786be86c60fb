/* Asks the kernel about the far end of one of our connections. */
#pragma once

/* False if the server has accepted it, or if that cannot be seen, as for another machine. */
bool socket_is_in_backlog(int fd);
