<?php
// Shows all that a PHP script can tell of how it was run.
header('Content-Type: text/plain');
echo '(user)=', fileowner('/proc/self/'), "\n(program)=", __FILE__, "\n";
echo '(body)=', file_get_contents('php://input'), "\n";
foreach ($_SERVER as $name => $value) {
    if (is_string($value)) {
        echo "$name=$value\n";
    }
}
