#!/bin/sh
# Shows the descriptors and the signal state that a CGI program starts with.
printf 'Content-Type: text/plain\n\n'
grep -E '^Sig(Blk|Ign)' /proc/self/status
exec ls /proc/self/fd
