/* A thin layer over SQLite and PostgreSQL, safe to use from any thread.
 *
 * Statements are written once, in the SQL that both understand, plus $1-style parameters,
 * FOR UPDATE SKIP LOCKED, and now_ms() for the database's clock. Each is its own transaction and
 * is durable on return. One that lost its connection is sent again, so it must be safe to repeat.
 * None waits or runs for much longer than SQL_SECONDS. */
#ifndef SQL_H
#define SQL_H

#include <stdatomic.h>

#include "server/support/failure.h"
#include "server/support/json.h"

#define SQL_SECONDS 5.0 /* long enough to hide a restart or a failover from clients */
#define SQL_SCRIPT_SECONDS 600.0

typedef struct database database;
struct database {
    bool shared;      /* other replicas may be using it */
    atomic_bool deaf; /* to other replicas' announcements, as behind a connection pooler */
    /* An array with an object for each row, or nullptr. */
    json_t *(*query)(database *db, const char *sql, const json_t *parameters, failure *why);
    /* Statements between semicolons as one transaction, while no other replica runs a script. */
    bool (*script)(database *db, const char *sql, failure *why);
    /* Calls changes_announce(topic) on every replica. May be lost, so waiters also poll. */
    void (*announce)(database *db, const char *topic);
    void (*close)(database *db);
};

database *sqlite_open(const char *path, failure *why);
database *postgres_open(const char *url, failure *why);

/* `types` and what follows build the array of parameters, as json_pack does. Objects and arrays
 * are passed as JSON text, and columns whose names end in _json come back parsed. */
json_t *sql_query(database *db, failure *why, const char *sql, const char *types, ...);

/* How often one who waits for an announcement should look for itself. */
double sql_poll_seconds(const database *db);

/* Applies those of `migrations` (which ends with nullptr) that the database has not seen. */
bool sql_migrate(database *db, const char *const *migrations, failure *why);

#endif
