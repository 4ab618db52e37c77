/* The server's settings. server/commands/serve.c gives their defaults and meanings. */
#ifndef SETTINGS_H
#define SETTINGS_H

#include "stemd.h"

typedef struct {
    const char *listen;
    const char *api_keys, *cors_origins, *allowed_hosts; /* comma-separated, or NULL */
    bool open;
    int max_connections;
    double client_timeout, url_seconds;

    const char *data_dir, *models_dir;
    const char *database, *storage, *s3_endpoint, *s3_region;
    double retention_seconds;

    int workers, threads, max_queue;
    double memory_mb, min_free_mb, max_upload_mb;
    stemd_limits limits;
    double lease_seconds, drain_seconds, grace_seconds;
} settings;

#endif
