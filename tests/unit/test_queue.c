/* The queue's promises. Runs on SQLite, or on the PostgreSQL database in STEMD_TEST_DATABASE. */
#include <float.h>
#include <glib.h>
#include <pthread.h>

#include "server/jobs/cost_log.h"
#include "server/jobs/shares.h"
#include "server/support/changes.h"
#include "tests/support/audio_files.h"

static job_queue queue;
static failure why;
static const resources anything = {
    .seconds = DBL_MAX, .memory_bytes = INT64_MAX, .disk_bytes = INT64_MAX};

static database *open_database()
{
    const char *url = getenv("STEMD_TEST_DATABASE");
    database *db = url ? postgres_open(url, &why) : sqlite_open("queue.db", &why);
    assert_non_null(db);
    return db;
}

static void run_sql(const char *sql)
{
    json_auto_t *rows = sql_query(queue.db, &why, sql, "[]");
    if (!rows)
        fail_msg("%s", why.message);
}

static guint length_of(GPtrArray *jobs)
{
    assert_non_null(jobs);
    guint length = jobs->len;
    g_ptr_array_unref(jobs);
    return length;
}

static int set_up(void **)
{
    queue = (job_queue){.db = open_database(),
                        .replica.text = "here",
                        .lease_ms = 60000,
                        .retention_ms = 60000,
                        .max_queued = 1000,
                        .owner_count = 1};
    token secret;
    assert_true(queue_prepare(&queue, &secret, &why));
    run_sql("DELETE FROM stemd_jobs");
    run_sql("DELETE FROM stemd_turns");
    return 0;
}

static int tear_down(void **)
{
    queue.db->close(queue.db);
    return 0;
}

/* With no status if the job is not visible. Its pointers are no longer valid. */
static job_record get(const char *id)
{
    g_autoptr(job_record) job = nullptr;
    assert_true(queue_get(&queue, id, &job, &why));
    return job ? *job : (job_record){};
}

static void add(const char *id, double seconds, json_int_t memory_bytes)
{
    job_record job = {
        .id = id, .owner = "owner", .needs = {.seconds = seconds, .memory_bytes = memory_bytes}};
    assert_true(queue_reserve(&queue, &job, &why));
    assert_int_equal(get(id).status, JOB_NO_STATUS);
    assert_int_equal(queue_enqueue(&queue, &job, &why), 1);
}

static lease claim(const char *expected_id, resources room)
{
    why = (failure){};
    g_autoptr(job_record) next = queue_next(&queue, room, &why);
    g_autoptr(job_record) job = next ? queue_claim(&queue, next->id, &why) : nullptr;
    assert_string_equal(why.message, "");
    assert_string_equal(job ? job->id : "none", expected_id);
    return (lease){.id = expected_id, .attempt = job ? job->attempt : 0};
}

static int succeed(lease held)
{
    json_auto_t *result = json_object();
    json_auto_t *files = json_object();
    return queue_succeed(&queue, held, result, files, &why);
}

static void let_leases_run_out()
{
    run_sql("UPDATE stemd_jobs SET lease_ms = now_ms() - 1");
}

static void a_worker_that_lost_its_lease_can_change_nothing(void **)
{
    add("a", 1, 1);
    lease stale = claim("a", anything);
    let_leases_run_out();
    assert_int_equal(queue_renew(&queue, stale, "late", 0.5, -1, &why), 1);
    assert_int_equal(length_of(queue_rescue(&queue, &why)), 0);
    let_leases_run_out();
    assert_int_equal(length_of(queue_rescue(&queue, &why)), 1);
    lease current = claim("a", anything);
    for (int finished = 0; finished < 2; finished++) {
        assert_int_equal(queue_renew(&queue, stale, "stale", 0.9, 1, &why), 0);
        assert_int_equal(queue_fail(&queue, stale, &(failure){}, &why), 0);
        assert_int_equal(queue_release(&queue, stale, (release_terms){}, &why), 0);
        assert_int_equal(queue_record_crash(&queue, stale, &why), 0);
        assert_int_equal(succeed(stale), 0);
        assert_int_equal(succeed(current), 1);
    }
    assert_int_equal(get("a").status, JOB_SUCCEEDED);
}

static void a_cancelled_job_cannot_succeed(void **)
{
    add("a", 1, 1);
    lease held = claim("a", anything);
    assert_int_equal(queue_cancel(&queue, "a", &why), 1);
    assert_int_equal(succeed(held), 0);
    assert_int_equal(get("a").status, JOB_CANCELLED);
}

static void lost_leases_count_against_a_job_and_orderly_stops_do_not(void **)
{
    add("a", 1, 1);
    for (int lost = 0; lost < QUEUE_MAX_LOST_LEASES; lost++) {
        assert_int_equal(queue_release(&queue, claim("a", anything), (release_terms){}, &why), 1);
        claim("a", anything);
        let_leases_run_out();
        assert_int_equal(length_of(queue_rescue(&queue, &why)), 1);
    }
    assert_int_equal(get("a").error_code, FAIL_WORKER_LOST);
}

static void a_restart_abandons_only_its_own_leases_and_uploads(void **)
{
    add("a", 1, 1);
    claim("a", anything);
    assert_true(queue_reserve(&queue, &(job_record){.id = "b", .owner = "owner"}, &why));
    for (size_t own = 0; own < 2; own++) {
        queue.replica = own ? (token){.text = "here"} : (token){.text = "elsewhere"};
        assert_true(queue_abandon_own(&queue, &why));
        assert_int_equal(length_of(queue_rescue(&queue, &why)), own);
        assert_int_equal(length_of(queue_claim_untidy(&queue, &why)), own);
    }
}

static void short_jobs_go_first_if_they_are_ready_and_fit(void **)
{
    add("hour", 3600, 1);
    add("large", 100, 1000);
    add("delayed", 1, 1);
    assert_int_equal(queue_release(&queue, claim("delayed", anything),
                                   (release_terms){.delay_seconds = 60}, &why),
                     1);
    claim("none", (resources){.seconds = 100, .memory_bytes = 999});
    claim("none", (resources){.seconds = 99, .memory_bytes = 1000});
    claim("large", (resources){.seconds = DBL_MAX, .memory_bytes = 1000});
    claim("hour", anything);
}

static void costs_that_were_sent_twice_are_read_once(void **)
{
    add("a", 1, 1);
    lease held = claim("a", anything);
    json_auto_t *first = json_pack("[i,i]", 0, 1);
    json_auto_t *again = json_pack("[i,i,i]", 0, 1, 2);
    assert_true(cost_log_add(&queue, held, first, 2, &why));
    assert_true(cost_log_add(&queue, held, again, 3, &why));
    json_auto_t *read = cost_log_read(&queue, held, 1, &why);
    json_auto_t *expected = json_pack("[i,i]", 1, 2);
    assert_true(json_equal(read, expected));
}

static void *claim_all(void *count)
{
    for (failure own;;) {
        g_autoptr(job_record) next = queue_next(&queue, anything, &own);
        if (!next)
            return nullptr;
        g_autoptr(job_record) job = queue_claim(&queue, next->id, &own);
        *(int *)count += job != nullptr;
    }
}

static void racing_workers_claim_each_job_once(void **)
{
    enum { JOBS = 40, THREADS = 4 };
    for (int i = 0; i < JOBS; i++) {
        token id = token_ordered();
        add(id.text, 1, 1);
    }
    pthread_t threads[THREADS];
    int counts[THREADS] = {}, total = 0;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], nullptr, claim_all, &counts[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], nullptr);
        total += counts[i];
    }
    assert_int_equal(total, JOBS);
    assert_int_equal(queue_count(&queue, JOB_RUNNING, &why), JOBS);
}

static bool offer(const char *id, const char *owner, const char *webhook)
{
    job_record job = {.id = id, .owner = owner, .request.webhook = webhook};
    assert_true(queue_reserve(&queue, &job, &why));
    return queue_enqueue(&queue, &job, &why) == 1;
}

static void owners_take_turns_in_the_order_that_their_places_say(void **)
{
    static const char *const owners[] = {"a", "a", "a", "a", "b", "b", "c"};
    static const char *const ids[] = {"a1", "a2", "a3", "a4", "b1", "b2", "c1"};
    static const char *const order[] = {"b1", "c1", "a2", "b2", "a3", "a4"};
    for (size_t i = 0; i < SD_COUNT(ids); i++)
        assert_true(offer(ids[i], owners[i], nullptr));
    succeed(claim("a1", anything));
    for (size_t i = 0; i < SD_COUNT(order); i++)
        assert_int_equal(get(order[i]).queue_position, i + 1);
    for (size_t i = 0; i < SD_COUNT(order); i++)
        succeed(claim(order[i], anything));
}

static void the_queue_and_the_connections_are_shared_by_one_rule(void **)
{
    sd_random random = {1};
    for (int trial = 0; trial < 6; trial++) {
        run_sql("DELETE FROM stemd_jobs");
        queue.max_queued = 4 + (int)(sd_random_bits(&random) % 12);
        queue.owner_count = 2 + trial % 3;
        shares *pool = shares_new(queue.max_queued, queue.owner_count);
        for (int i = 0; i < 2 * queue.max_queued; i++) {
            bool floods = i < queue.max_queued;
            char owner[] = {(char)('a' + (floods ? 0 : i % queue.owner_count)), '\0'};
            token id = token_ordered();
            assert_int_equal(offer(id.text, owner, nullptr), shares_take(pool, owner));
            if (floods)
                assert_int_equal(queue_has_room(&queue, "b", &why), 1);
        }
        assert_true(queue_count(&queue, JOB_QUEUED, &why) <= queue.max_queued);
        shares_free(pool);
    }
}

static bool webhook_is_due(const char *busy_owners)
{
    g_autoptr(job_record) job = queue_claim_webhook(&queue, busy_owners, 60, &why);
    return job != nullptr;
}

static void erase_what_may_go()
{
    run_sql("UPDATE stemd_jobs SET expires_ms = 1, tidy_ms = 1");
    g_autoptr(GPtrArray) jobs = queue_claim_untidy(&queue, &why);
    for (guint i = 0; i < jobs->len; i++)
        assert_true(queue_tidied(&queue, jobs->pdata[i], &why));
}

static void a_webhook_is_owed_from_the_end_until_delivered_even_past_expiry(void **)
{
    assert_true(offer("a", "owner", "url"));
    lease held = claim("a", anything);
    assert_false(webhook_is_due(""));
    succeed(held);
    assert_false(webhook_is_due("other owner "));
    assert_true(webhook_is_due("other "));
    assert_false(webhook_is_due(""));
    erase_what_may_go();
    assert_true(queue_abandon_own(&queue, &why));
    assert_true(webhook_is_due(""));
    assert_true(queue_end_webhook(&queue, "a", 0, &why));
    assert_true(webhook_is_due(""));
    assert_true(queue_end_webhook(&queue, "a", -1, &why));
    assert_false(webhook_is_due(""));
    erase_what_may_go();
    assert_int_equal(queue_count(&queue, JOB_SUCCEEDED, &why), 0);
}

static void an_announcement_reaches_this_process(void **)
{
    unsigned version = changes_version("topic");
    int tries = 100; /* the listener may still be connecting */
    do
        queue.db->announce(queue.db, "topic");
    while (!changes_wait("topic", version, 0.1) && --tries);
    assert_true(tries > 0);
}

static void a_newer_schema_is_refused(void **)
{
    assert_false(sql_migrate(queue.db, (const char *const[]){nullptr}, &why));
    assert_non_null(strstr(why.message, "knows only up to 0"));
}

#define queue_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main()
{
    const struct CMUnitTest tests[] = {
        queue_test(a_worker_that_lost_its_lease_can_change_nothing),
        queue_test(a_cancelled_job_cannot_succeed),
        queue_test(lost_leases_count_against_a_job_and_orderly_stops_do_not),
        queue_test(a_restart_abandons_only_its_own_leases_and_uploads),
        queue_test(short_jobs_go_first_if_they_are_ready_and_fit),
        queue_test(costs_that_were_sent_twice_are_read_once),
        queue_test(racing_workers_claim_each_job_once),
        queue_test(owners_take_turns_in_the_order_that_their_places_say),
        queue_test(the_queue_and_the_connections_are_shared_by_one_rule),
        queue_test(a_webhook_is_owed_from_the_end_until_delivered_even_past_expiry),
        queue_test(an_announcement_reaches_this_process),
        queue_test(a_newer_schema_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
