<?php
$rows = [];
for ($i = 0; $i < 50 + (int)$_GET['n']; $i++) {
    $rows["row$i"] = ['id' => $i, 'day' => date('c', $i * 86400), 'name' => str_repeat('x', $i % 40)];
}
$text = preg_replace('/x{5,}/', 'y', json_encode($rows));
echo 'digest ', hash('sha256', gzcompress($text));
