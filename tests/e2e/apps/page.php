<?php
switch ($_GET['do'] ?? '') {
case 'leave':
    setcookie('seen', 'yes');
    header('Location: http://example.org/bye');
    break;
case 'send':
    for ($i = 0; $i < $_GET['size'] / 100000; $i++) {
        echo str_repeat('x', 100000);
    }
    break;
case 'count':
    $input = fopen('php://input', 'r');
    for ($size = 0; !feof($input); $size += strlen(fread($input, 65536)));
    echo $size;
    break;
case 'trickle':
    echo "first\n";
    flush();
    for ($i = 0; $i < 3000 && !file_exists('../scratch/more'); $i++) {
        usleep(10000);
    }
    echo "second\n";
    break;
default:
    setcookie('a', '1');
    setcookie('b', '2');
    error_log('a word from PHP');
    $upload = isset($_FILES['file']) ? md5_file($_FILES['file']['tmp_name']) : '';
    echo json_encode([$_SERVER['SCRIPT_NAME'], $_GET, $_POST, $_COOKIE, $upload]);
}
