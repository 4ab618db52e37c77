/* PostgreSQL, for replicas: a pool of connections that reconnect, and one more that listens. */
#include <glib.h>
#include <libpq-fe.h>
#include <poll.h>
#include <pthread.h>

#include "server/sql/sql.h"
#include "server/support/changes.h"
#include "server/support/log.h"
#include "server/support/system.h"

#define CHANNEL "stemd"
#define NOW_MS "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"
#define SCRIPT_LOCK "SELECT pg_advisory_xact_lock(hashtext('stemd schema'))"
#define PAUSE_SECONDS 0.1
#define READ_ONLY_STATE "25006"

enum { POOL_SIZE = 6, MAX_PARAMETERS = 12 };
enum { INT8_OID = 20, INT4_OID = 23, TEXT_OID = 25, FLOAT8_OID = 701 };

typedef struct {
    database base;
    char *url;
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    PGconn *idle[POOL_SIZE]; /* nullptr while not connected */
    int idle_count;
    pthread_t listener;
    atomic_bool closing;
} postgres_database;

typedef struct {
    const char *const *sql; /* one transaction; ends with nullptr */
    double seconds;
    int count;
    Oid types[MAX_PARAMETERS];
    const char *values[MAX_PARAMETERS];
    char numbers[MAX_PARAMETERS][32];
} statement;

static void ignore_notice(void *, const char *)
{
}

static PGconn *connect_to(const char *url)
{
    /* The URL comes last, so that what it says wins. */
    const char *const keys[] = {
        "connect_timeout", "tcp_user_timeout",     "keepalives_idle", "application_name",
        "client_encoding", "target_session_attrs", "dbname",          nullptr};
    const char *const values[] = {"3", "10000", "10", "stemd", "UTF8", "read-write", url, nullptr};
    PGconn *link = PQconnectdbParams(keys, values, 1);
    PQsetNoticeProcessor(link, ignore_notice, nullptr);
    if (PQstatus(link) == CONNECTION_OK) {
        PQsetnonblocking(link, 1);
        PQenterPipelineMode(link);
    }
    return link;
}

/* False if none came free in time. *link may not be connected. */
static bool acquire_connection(postgres_database *self, PGconn **link)
{
    struct timespec deadline = deadline_in(SQL_SECONDS);
    pthread_mutex_lock(&self->mutex);
    while (self->idle_count == 0 &&
           pthread_cond_clockwait(&self->returned, &self->mutex, CLOCK_MONOTONIC, &deadline) == 0) {
    }
    bool acquired = self->idle_count > 0;
    *link = acquired ? self->idle[--self->idle_count] : nullptr;
    pthread_mutex_unlock(&self->mutex);
    if (acquired && !*link)
        *link = connect_to(self->url);
    return acquired;
}

static void release_connection(postgres_database *self, PGconn *link)
{
    pthread_mutex_lock(&self->mutex);
    self->idle[self->idle_count++] = link;
    pthread_cond_signal(&self->returned);
    pthread_mutex_unlock(&self->mutex);
}

/* The server's own time limit is set for each transaction, as a pooler keeps no session. Without
 * it, statements that we gave up on would pile up behind a lock. */
static bool send_statement(PGconn *link, const statement *what)
{
    char limit[80];
    g_snprintf(limit, sizeof limit, "SELECT set_config('statement_timeout', '%.0fs', true)",
               what->seconds);
    bool sent = PQstatus(link) == CONNECTION_OK &&
                PQsendQueryParams(link, limit, 0, nullptr, nullptr, nullptr, nullptr, 0);
    for (const char *const *sql = what->sql; sent && *sql; sql++)
        sent = PQsendQueryParams(link, *sql, what->count, what->types, what->values, nullptr,
                                 nullptr, 0);
    return sent && PQpipelineSync(link);
}

static bool await_result(PGconn *link, double deadline)
{
    for (int unsent; (unsent = PQflush(link)) >= 0 && PQstatus(link) == CONNECTION_OK;) {
        if (!PQisBusy(link))
            return true;
        struct pollfd socket = {.fd = PQsocket(link), .events = POLLIN | (unsent ? POLLOUT : 0)};
        double left = deadline - monotonic_seconds();
        if (left <= 0 || poll(&socket, 1, (int)(left * 1000)) == 0 || !PQconsumeInput(link))
            break;
    }
    return false;
}

/* The first error, or else the last statement's rows. nullptr if the connection is lost or silent.
 */
static PGresult *transact(PGconn *link, const statement *what)
{
    double deadline = monotonic_seconds() + what->seconds + 1;
    PGresult *kept = nullptr;
    for (bool sent = send_statement(link, what); sent && await_result(link, deadline);) {
        PGresult *next = PQgetResult(link); /* nullptr between statements */
        if (PQresultStatus(next) == PGRES_PIPELINE_SYNC) {
            PQclear(next);
            return kept;
        }
        bool has_failed = kept && PQresultStatus(kept) == PGRES_FATAL_ERROR;
        PQclear(has_failed || !next ? next : kept);
        kept = has_failed || !next ? kept : next;
    }
    PQclear(kept);
    return nullptr;
}

static bool check_result(PGconn *link, const PGresult *result, failure *why)
{
    const char *message = result ? PQresultErrorMessage(result) : PQerrorMessage(link);
    message = *message ? message : "no answer in time";
    return PQresultStatus(result) != PGRES_FATAL_ERROR ||
           fail_as(why, FAIL_DATABASE_UNAVAILABLE, "PostgreSQL: %.*s", (int)strcspn(message, "\n"),
                   message);
}

static PGresult *execute(postgres_database *self, const statement *what, failure *why)
{
    double deadline = monotonic_seconds() + SQL_SECONDS;
    PGconn *link;
    for (int failures = 0; acquire_connection(self, &link); failures++) {
        PGresult *result = transact(link, what);
        bool done = check_result(link, result, why);
        /* After a failover, a connection may still lead to the server that is now a standby. */
        bool unusable = !result || g_strcmp0(PQresultErrorField(result, PG_DIAG_SQLSTATE),
                                             READ_ONLY_STATE) == 0;
        if (unusable)
            g_clear_pointer(&link, PQfinish);
        release_connection(self, link);
        if (done)
            return result;
        PQclear(result);
        if (!unusable || monotonic_seconds() > deadline)
            return nullptr;
        sleep_seconds(backoff_seconds(0.01, failures, 0.25));
    }
    failure_set(why, FAIL_DATABASE_UNAVAILABLE, "PostgreSQL: no answer in time");
    return nullptr;
}

static void bind_parameters(statement *what, const json_t *parameters)
{
    what->count = (int)json_array_size(parameters);
    g_assert(what->count <= MAX_PARAMETERS);
    for (int i = 0; i < what->count; i++) {
        const json_t *value = json_array_get(parameters, i);
        what->types[i] = json_is_integer(value) ? INT8_OID
                         : json_is_real(value)  ? FLOAT8_OID
                                                : TEXT_OID;
        what->values[i] = json_is_number(value) ? what->numbers[i] : json_string_value(value);
        if (json_is_number(value))
            json_dumpb(value, what->numbers[i], sizeof what->numbers[i] - 1, JSON_ENCODE_ANY);
    }
}

static json_t *read_value(const PGresult *result, int row, int column)
{
    const char *text = PQgetvalue(result, row, column);
    Oid type = PQftype(result, column);
    if (PQgetisnull(result, row, column))
        return json_null();
    if (type == INT8_OID || type == INT4_OID)
        return json_integer(strtoll(text, nullptr, 10));
    return type == FLOAT8_OID ? json_real(strtod(text, nullptr)) : json_string(text);
}

static json_t *query(database *db, const char *sql, const json_t *parameters, failure *why)
{
    g_autoptr(GString) text = g_string_new(sql);
    g_string_replace(text, "now_ms()", NOW_MS, 0);
    statement what = {.sql = (const char *[]){text->str, nullptr}, .seconds = SQL_SECONDS};
    bind_parameters(&what, parameters);
    PGresult *result = execute((postgres_database *)db, &what, why);
    if (!result)
        return nullptr;
    json_t *rows = json_array();
    for (int i = 0; i < PQntuples(result); i++) {
        json_t *row = json_object();
        for (int column = 0; column < PQnfields(result); column++)
            json_object_set_new(row, PQfname(result, column), read_value(result, i, column));
        json_array_append_new(rows, row);
    }
    PQclear(result);
    return rows;
}

static bool script(database *db, const char *sql, failure *why)
{
    g_autofree char *text = g_strdup_printf(SCRIPT_LOCK "; %s", sql);
    g_auto(GStrv) parts = g_strsplit(text, ";", -1);
    statement what = {.sql = (const char *const *)parts, .seconds = SQL_SCRIPT_SECONDS};
    PGresult *result = execute((postgres_database *)db, &what, why);
    bool done = result != nullptr;
    PQclear(result);
    return done;
}

static void announce(database *db, const char *topic)
{
    changes_announce(topic);
    failure ignored;
    json_decref(sql_query(db, &ignored, "SELECT pg_notify('" CHANNEL "', $1)", "[s]", topic));
}

static PGresult *ask(PGconn *link, const char *sql)
{
    return transact(link,
                    &(statement){.sql = (const char *[]){sql, nullptr}, .seconds = SQL_SECONDS});
}

/* A pooler such as pgbouncer accepts LISTEN, but then gives the session to others. It shows by
 * naming a process of its own invention. */
static bool is_pooled(PGconn *link)
{
    PGresult *result = ask(link, "SELECT pg_backend_pid()");
    bool pooled = PQntuples(result) == 1 &&
                  strtol(PQgetvalue(result, 0, 0), nullptr, 10) != PQbackendPID(link);
    PQclear(result);
    return pooled;
}

static void relay_from(postgres_database *self, PGconn *link)
{
    PGresult *result = ask(link, "LISTEN " CHANNEL);
    self->base.deaf = PQresultStatus(result) != PGRES_COMMAND_OK;
    PQclear(result);
    while (!self->base.deaf && !self->closing && PQconsumeInput(link)) {
        for (PGnotify *note; (note = PQnotifies(link)); PQfreemem(note))
            changes_announce(note->extra);
        poll(&(struct pollfd){.fd = PQsocket(link), .events = POLLIN}, 1,
             (int)(PAUSE_SECONDS * 1000));
    }
    self->base.deaf = true;
}

static void *relay_notifications(void *context)
{
    postgres_database *self = context;
    for (bool pooled = false; !pooled && !self->closing;) {
        PGconn *link = connect_to(self->url);
        pooled = is_pooled(link);
        if (pooled)
            log_event("info", "database_pooled", "{s:s}", "detail",
                      "LISTEN does not work through a connection pooler, so this replica polls");
        else
            relay_from(self, link);
        PQfinish(link);
        if (!self->closing)
            sleep_seconds(PAUSE_SECONDS);
    }
    return nullptr;
}

static void close_database(database *db)
{
    postgres_database *self = (postgres_database *)db;
    self->closing = true;
    pthread_join(self->listener, nullptr);
    for (int i = 0; i < self->idle_count; i++)
        PQfinish(self->idle[i]);
    g_free(self->url);
    g_free(self);
}

database *postgres_open(const char *url, failure *why)
{
    /* libpq's own message would quote the URL with its password. */
    PQconninfoOption *parsed = PQconninfoParse(url, nullptr);
    if (!parsed) {
        failure_set(why, FAIL_INVALID_SETTING,
                    "--database takes postgresql://USER:PASSWORD@HOST:PORT/NAME, with special "
                    "characters percent-encoded");
        return nullptr;
    }
    PQconninfoFree(parsed);
    postgres_database *self = g_new0(postgres_database, 1);
    self->base = (database){.shared = true,
                            .deaf = true,
                            .query = query,
                            .script = script,
                            .announce = announce,
                            .close = close_database};
    self->url = g_strdup(url);
    self->idle_count = POOL_SIZE;
    pthread_mutex_init(&self->mutex, nullptr);
    pthread_cond_init(&self->returned, nullptr);
    start_thread(&self->listener, relay_notifications, self);
    return &self->base;
}
