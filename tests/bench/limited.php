<?php
// A page that limits itself by the script in Redis. The runner fills in the words between @ signs.
$redis = new Redis();
$redis->pconnect('@socket@');
[$allowed, $remaining, $retry] =
    $redis->evalSha('@sha@', [$_SERVER['HTTP_X_FORWARDED_FOR'], @amount@, @window@], 1);
header('Content-Type: text/plain');
header("X-RateLimit-Remaining: $remaining");
if ($allowed === 1) {
    echo "hello\n";
} elseif ($allowed === 0) {
    http_response_code(429);
    header('Retry-After: ' . ceil($retry / 1000));
    echo "Too many requests\n";
} else {
    http_response_code(500);
}
