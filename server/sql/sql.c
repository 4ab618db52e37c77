#include "server/sql/sql.h"

#include <glib.h>

static void encode_documents(json_t *parameters)
{
    size_t index;
    json_t *value;
    json_array_foreach (parameters, index, value)
        if (json_is_object(value) || json_is_array(value)) {
            g_autofree char *text = json_dumps(value, JSON_LINE);
            json_array_set_new(parameters, index, json_string(text));
        }
}

static void decode_documents(json_t *row)
{
    const char *column;
    json_t *value;
    json_object_foreach (row, column, value)
        if (g_str_has_suffix(column, "_json") && json_is_string(value))
            json_object_set_new(row, column, json_loads(json_string_value(value), 0, nullptr));
}

json_t *sql_query(database *db, failure *why, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    json_error_t error;
    json_auto_t *parameters = json_vpack_ex(&error, 0, types, values);
    va_end(values);
    if (!parameters) {
        failure_set(why, FAIL_INTERNAL_ERROR, "bad SQL parameters: %s", error.text);
        return nullptr;
    }
    encode_documents(parameters);
    json_t *rows = db->query(db, sql, parameters, why);
    for (size_t i = 0; i < json_array_size(rows); i++)
        decode_documents(json_array_get(rows, i));
    return rows;
}

double sql_poll_seconds(const database *db)
{
    return db->deaf ? 0.2 : 1;
}

/* Negative on failure. */
static int schema_version(database *db, failure *why)
{
    json_auto_t *rows =
        sql_query(db, why, "SELECT max(version) AS version FROM stemd_versions", "[]");
    return rows ? (int)json_integer_at(json_array_get(rows, 0), "version") : -1;
}

bool sql_migrate(database *db, const char *const *migrations, failure *why)
{
    int newest = (int)g_strv_length((char **)migrations), version = schema_version(db, why);
    /* Only when it is missing, because even IF NOT EXISTS needs the right to create tables. */
    if (version < 0 &&
        db->script(db, "CREATE TABLE IF NOT EXISTS stemd_versions (version BIGINT PRIMARY KEY)",
                   why))
        version = schema_version(db, why);
    while (version >= 0 && version < newest) {
        /* When replicas start together, the insert fails for all but one of them. */
        g_autofree char *script = g_strdup_printf("INSERT INTO stemd_versions VALUES (%d); %s",
                                                  version + 1, migrations[version]);
        db->script(db, script, why);
        int reached = schema_version(db, why);
        version = reached > version ? reached : -1;
    }
    if (version > newest)
        return fail_as(why, FAIL_DATABASE_UNAVAILABLE,
                       "the database has schema version %d, and this stemd knows only up to %d",
                       version, newest);
    return version >= 0;
}
