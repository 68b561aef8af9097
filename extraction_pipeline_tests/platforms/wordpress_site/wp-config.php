<?php
define('DB_NAME', 'blog');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:' . getenv('BLOG_SOCKET'));
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', getenv('BLOG_ADDRESS'));
define('WP_SITEURL', getenv('BLOG_ADDRESS'));
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
$table_prefix = 'wp_';

// The blog sends no request and no mail, and its pages load nothing from elsewhere.
require_once ABSPATH . 'wp-includes/plugin.php';
add_filter('pre_http_request', fn() => new WP_Error('offline', 'Requests are switched off.'));
add_filter('pre_wp_mail', fn() => false);
add_filter('pre_option_show_avatars', fn() => 0);
add_action('init', fn() => remove_action('wp_head', 'print_emoji_detection_script', 7));

require_once ABSPATH . 'wp-settings.php';
