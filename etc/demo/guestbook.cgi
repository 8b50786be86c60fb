#!/bin/sh
# A CGI program that knows nothing of rate limits.
printf 'Content-Type: text/html\r\n\r\n'
cat <<PAGE
<!doctype html><title>Guestbook</title>
<h1>Welcome to my guestbook</h1>
<p>It is $(date -u +%T) UTC. Reload this page a few times.
<p><a href="/fcgilimit/status">The dashboard</a> shows what fcgilimit makes of that.
PAGE
