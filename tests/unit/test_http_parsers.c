#include "api/headers.h"
#include "api/urls.h"
#include "tests/support/audio_files.h"
#include "tests/support/form_transcript.h"

static void assert_taken_equal(char *actual, const char *expected)
{
    assert_string_equal(actual ? actual : "(none)", expected);
    g_free(actual);
}

static void parameters_are_found_however_they_are_written(void **)
{
    static const char *const cases[][2] = {
        {"form-data; name=file", "file"},
        {"form-data;NAME = file ; x=1", "file"},
        {"form-data; filename=\"; name=wrong\"; name=\"right\"", "right"},
        {"form-data; flag; name=\"a;b\"", "a;b"},
        {"form-data; name=\"unfinished", "unfinished"},
        {"form-data; filename=x", "(none)"},
    };
    for (size_t i = 0; i < SD_COUNT(cases); i++)
        assert_taken_equal(header_parameter(cases[i][0], "name"), cases[i][1]);
}

static void file_names_lose_their_escapes_and_their_folders(void **)
{
    static const char *const cases[][2] = {
        {"; filename=\"a \\\"b\\\" \\\\.wav\"", "a \"b\" \\.wav"},
        {"; filename=\"AC\\DC 100%25 %22x%22\\\"", "AC\\DC 100%25 \"x\"\\"},
        {"; filename=\"../../x.wav\"", "x.wav"},
        {"; filename=\"C:\\fakepath\\x.wav\"", "x.wav"},
        {"; filename*=UTF-8'fr'caf%C3%A9.wav; filename=cafe.wav", "café.wav"},
        {"; filename*=UTF-8''bad%0; filename=plain.wav", "plain.wav"},
    };
    for (size_t i = 0; i < SD_COUNT(cases); i++)
        assert_taken_equal(header_file_name(cases[i][0]), cases[i][1]);
}

static void a_download_name_cannot_break_out_of_its_header(void **)
{
    assert_taken_equal(header_attachment("é\"\r\nX: y"),
                       "attachment; filename=\"____X: y\"; filename*=UTF-8''%C3%A9%22__X%3A%20y");
}

static void ranges_follow_rfc_9110(void **)
{
    static const struct {
        const char *header;
        range_kind kind;
        int64_t start, length;
    } cases[] = {
        {"bytes=0-0", RANGE_PART, 0, 1},
        {"bytes=90-", RANGE_PART, 90, 10},
        {"bytes=-200", RANGE_PART, 0, 100},
        {"bytes=1-99999999999999999999999", RANGE_PART, 1, 99},
        {"bytes=100-", RANGE_UNSATISFIABLE, 0, 100},
        {"bytes=-0", RANGE_UNSATISFIABLE, 0, 100},
        {"bytes=5-4", RANGE_WHOLE, 0, 100},
        {"bytes=0-1,5-6", RANGE_WHOLE, 0, 100},
        {"bytes=", RANGE_WHOLE, 0, 100},
        {"lines=1-2", RANGE_WHOLE, 0, 100},
    };
    for (size_t i = 0; i < SD_COUNT(cases); i++) {
        int64_t start, length;
        assert_int_equal(header_range(cases[i].header, 100, &start, &length), cases[i].kind);
        assert_int_equal(start, cases[i].start);
        assert_int_equal(length, cases[i].length);
    }
}

/* Content made of scraps of the boundary is the hardest to tell from the real one. */
static void append_tricky_content(GString *out, sd_random *random)
{
    static const char *const scraps[] = {"\r",       "\n",        "-",         "\r\n-",
                                         "\r\n--Bx", "\r\n--B-x", "x--B\r\n.", "\r\n\r\n"};
    for (size_t count = sd_random_below(random, 8); count > 0; count--)
        g_string_append(out, scraps[sd_random_below(random, SD_COUNT(scraps))]);
}

static void a_form_reads_the_same_in_chunks_of_any_size(void **)
{
    sd_random random = {1};
    for (int round = 0; round < 200; round++) {
        g_autoptr(GString) body = g_string_new(round % 2 ? "a preamble\r\n" : "");
        g_autoptr(GString) expected = g_string_new(nullptr);
        for (int part = 0; part < round % 4; part++) {
            g_autoptr(GString) content = g_string_new(nullptr);
            append_tricky_content(content, &random);
            g_string_append_printf(body, "--B%s\r\nContent-Disposition: x; name=%d\r\n\r\n%s\r\n",
                                   part == 1 ? " \t" : "", part, content->str);
            g_string_append_printf(expected, "<%d|>%s</>", part, content->str);
        }
        g_string_append(body, round % 3 ? "--B--\r\nan epilogue" : "--B--");
        for (size_t chunk = 1; chunk < body->len; chunk += 1 + chunk / 8) {
            g_autoptr(GString) heard = form_transcript(body->str, body->len, chunk);
            assert_string_equal(heard->str, expected->str);
        }
    }
}

static void endless_part_headers_are_refused(void **)
{
    g_autoptr(GString) body = g_string_new(nullptr);
    g_string_printf(body, "--B\r\nX: %*s", 100000, "");
    g_autoptr(GString) heard = form_transcript(body->str, body->len, 1000);
    assert_non_null(strstr(heard->str, "too long"));
}

static void urls_are_allowed_by_their_parsed_parts(void **)
{
    static const char list[] = "https://app.example/hooks, http://[::1]:9000/, http://b.example/a/";
    static const char *const allowed[] = {
        "https://app.example/hooks",         "HTTPS://App.Example:443/hooks/1?x=/../#y",
        "https://app.example/x/../hooks/a",  "http://[::1]:9000",
        "http://b.example:80/a/so...on.wav", "http://b.example/a/x%2Fy",
    };
    static const char *const refused[] = {
        "http://app.example/hooks",
        "https://app.example:444/hooks",
        "https://app.example.other.example/hooks",
        "https://app.example@other.example/hooks",
        "https://user@app.example/hooks",
        "https://other.example#@app.example/hooks",
        "https://other.example\\@app.example/hooks",
        "https://app.example/hooks2",
        "https://app.example/Hooks",
        "https://app.example/?/hooks",
        "https://app.example/hooks/../admin",
        "https://app.example/hooks/%2e%2E/admin",
        "https://app.example/hooks/.%252e/admin",
        "https://app.example/hooks/..%2fadmin",
        "https://app.example/hooks/a%2f..%2f..",
        "https://app.example/hooks/..\\admin",
        "https://app.example/hooks/..;/admin",
        "https://app.example/hooks/\r\nHost: other",
        "http://b.example/a",
        "app.example/hooks",
        "ftp://app.example/hooks",
        "file:///hooks",
        "",
    };
    failure why;
    for (size_t i = 0; i < SD_COUNT(allowed); i++)
        if (!url_check(list, allowed[i], &why) || url_check(nullptr, allowed[i], &why))
            fail_msg("%s", allowed[i]);
    for (size_t i = 0; i < SD_COUNT(refused); i++)
        if (url_check(list, refused[i], &why))
            fail_msg("%s", refused[i]);
}

/* The oracle decodes the path and then resolves it, as a lax server would. */
static void no_allowed_path_resolves_outside_its_prefix(void **)
{
    static const char *const parts[] = {"/", "/", ".", "..", "%2e", "%2F", "%5c", "a", "in"};
    sd_random random = {1};
    int passed = 0;
    for (int trial = 0; trial < 3000; trial++) {
        g_autoptr(GString) url = g_string_new("http://h/in/");
        for (int i = 0; i < 6; i++)
            g_string_append(url, parts[sd_random_bits(&random) % SD_COUNT(parts)]);
        failure why;
        if (!url_check("http://h/in", url->str, &why))
            continue;
        passed++;
        g_autofree char *sent = url_resolve(url->str, url->str);
        g_autofree char *decoded = g_uri_unescape_string(sent + strlen("http://h"), nullptr);
        g_autofree char *path = g_canonicalize_filename(g_strdelimit(decoded, "\\", '/'), "/");
        if (strcmp(path, "/in") != 0 && !g_str_has_prefix(path, "/in/"))
            fail_msg("%s", url->str);
    }
    assert_in_range(passed, 1000, 2900);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_are_found_however_they_are_written),
        cmocka_unit_test(file_names_lose_their_escapes_and_their_folders),
        cmocka_unit_test(a_download_name_cannot_break_out_of_its_header),
        cmocka_unit_test(ranges_follow_rfc_9110),
        cmocka_unit_test(a_form_reads_the_same_in_chunks_of_any_size),
        cmocka_unit_test(endless_part_headers_are_refused),
        cmocka_unit_test(urls_are_allowed_by_their_parsed_parts),
        cmocka_unit_test(no_allowed_path_resolves_outside_its_prefix),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
