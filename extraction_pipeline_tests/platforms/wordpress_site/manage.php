<?php
// Reads [[function, argument...], ...] as JSON, calls each, and prints the last result as JSON.
$calls = json_decode(stream_get_contents(STDIN), true);
if ($calls[0][0] === 'install') {
    define('WP_INSTALLING', true);
}
require __DIR__ . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

function install($name) {
    wp_install($name, 'admin', 'admin@blog.example', true, '', wp_generate_password());
    wp_delete_post(1, true);  // "Hello world!"
    update_option('posts_per_page', 4);
    update_option('permalink_structure', '/%postname%/');
    update_option('rewrite_rules', '');
}

function publish($slug, $title, $author, $category, $time, $text) {
    $user = username_exists(sanitize_title($author)) ?: wp_insert_user(
        ['user_login' => sanitize_title($author), 'display_name' => $author,
         'user_pass' => wp_generate_password(), 'role' => 'author']
    );
    return wp_insert_post(
        ['post_name' => $slug, 'post_title' => $title, 'post_author' => $user,
         'post_category' => [wp_create_category($category)], 'post_date' => $time,
         'post_content' => $text, 'post_status' => 'publish'],
        true
    );
}

function post_id($slug) {
    return get_page_by_path($slug, OBJECT, 'post')->ID;
}

function retitle($slug, $title) {
    return wp_update_post(['ID' => post_id($slug), 'post_title' => $title], true);
}

function remove($slug) {
    wp_delete_post(post_id($slug), true);
}

function comment($slug, $name, $text) {
    wp_insert_comment(
        ['comment_post_ID' => post_id($slug), 'comment_author' => $name, 'comment_content' => $text]
    );
}

function select($query) {
    return $GLOBALS['wpdb']->get_results($query, ARRAY_N);
}

foreach ($calls as $call) {
    $result = array_shift($call)(...$call);
    if (is_wp_error($result)) {
        fwrite(STDERR, $result->get_error_message());
        exit(1);
    }
}
echo json_encode($result);
