<?php
// Prints the values that PHP has for each field in the header X-Wanted.
$seen = [];
foreach (explode(' ', $_SERVER['HTTP_X_WANTED']) as $name) {
    $found = array_filter([$_GET[$name] ?? null, $_POST[$name] ?? null], 'is_scalar');
    foreach ([$_GET, $_POST] as $fields) {
        if (is_array($fields[$name] ?? null)) {
            array_walk_recursive($fields[$name], function ($value) use (&$found) {
                $found[] = $value;
            });
        }
    }
    $seen[$name] = array_values(array_map('bin2hex', $found));
}
echo json_encode($seen);
