<?php
// Runs before every PHP script of a test command. Has PHPUnit write a report, and go on after a failure.
call_user_func(function () {
    $given = isset($_SERVER['argv']) ? $_SERVER['argv'] : [''];
    if (!preg_match('/^((simple-)?phpunit[-.\d]*(\.?phar)?|pest|paratest)$/', basename($given[0])) || getenv('AUTODEV_IN_PHP_TEST')) {
        return;
    }
    putenv('AUTODEV_IN_PHP_TEST=1'); // What the tests start is not reported.
    $arguments = [array_shift($given), '--log-junit', getenv('AUTODEV_HOOKS') . '/results/phpunit-' . getmypid()];
    $settings = current(array_filter(['phpunit.xml', 'phpunit.dist.xml', 'phpunit.xml.dist'], 'is_file'));
    while (($argument = array_shift($given)) !== null) {
        if (preg_match('/^(--log-junit|--configuration|-c)(?:=(.*))?$/', $argument, $option)) {
            $value = isset($option[2]) ? $option[2] : array_shift($given);
            $settings = $option[1] === '--log-junit' ? $settings : $value;
        } elseif (strpos($argument, '--stop-on-') !== 0) {
            $arguments[] = $argument;
        }
    }
    if ($settings && !in_array('--no-configuration', $arguments)) {
        // No option undoes these settings. The copy lies beside the file, whose paths are relative.
        $text = preg_replace('/\bstopOn\w+="true"/', '', is_file($settings) ? file_get_contents($settings) : '', -1, $stops);
        if ($stops) {
            file_put_contents($settings = realpath($settings) . '.' . getmypid(), $text);
            register_shutdown_function('unlink', $settings);
        }
        array_splice($arguments, 1, 0, ['--configuration', $settings]);
    }
    $GLOBALS['argv'] = $_SERVER['argv'] = $arguments;
    $GLOBALS['argc'] = $_SERVER['argc'] = count($arguments);
});
