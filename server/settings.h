/* The server's settings. server/commands/serve.c gives their defaults and meanings. */
#ifndef SETTINGS_H
#define SETTINGS_H

#include "stemd.h"

typedef struct {
    const char *listen, *public_url;
    const char *api_keys, *cors_origins, *allowed_hosts; /* comma-separated, or nullptr */
    const char *allowed_urls, *webhook_secrets;          /* likewise */
    bool open;
    int max_connections;
    double client_timeout, idle_seconds, keepalive_seconds, url_seconds;

    const char *data_dir, *models_dir;
    bool commercial_only;
    const char *database, *storage, *s3_endpoint, *s3_region;
    double retention_seconds;

    int workers, threads, max_queue;
    double memory_mb, min_free_mb, max_upload_mb;
    stemd_limits limits;
    double max_job_seconds; /* 0 for a limit that grows with the recording */
    double lease_seconds, drain_seconds, grace_seconds;
} settings;

#endif
