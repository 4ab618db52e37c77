#include "api/server.h"

#include <errno.h>
#include <netdb.h>
#include <unistd.h>

#include "api/access.h"
#include "api/exchange.h"
#include "api/urls.h"
#include "api/webhooks.h"
#include "server/support/log.h"
#include "server/support/system.h"

enum {
    CONNECTION_BYTES = 128 << 10, /* bounds a request's headers, and is the size of each read */
    STACK_BYTES = 1 << 20,
    SPARE_CONNECTIONS = 64, /* for new connections, while evicted ones are closing */
};

static struct addrinfo *resolve(const char *address, failure *why)
{
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    int bracket = address[0] == '[';
    g_autofree char *host =
        colon ? g_strdup_printf("%.*s", (int)(colon - address) - 2 * bracket, address + bracket)
              : nullptr;
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = nullptr;
    const char *name = !host || strcmp(host, "localhost") == 0 ? "127.0.0.1"
                       : *host                                 ? host
                                                               : "0.0.0.0";
    if (!g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, nullptr, nullptr) ||
        getaddrinfo(name, port, &hints, &found) != 0)
        failure_set(why, FAIL_INVALID_SETTING,
                    "--listen takes HOST:PORT, such as 127.0.0.1:8080, not '%s'", address);
    return found;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static bool fail_to_listen(const api *self, failure *why)
{
    return fail_as(why, FAIL_IO_ERROR, "cannot listen on %s: %s", self->config->listen,
                   strerror(errno));
}

static bool bind_socket(api *self, const struct addrinfo *address, failure *why)
{
    self->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return (self->socket >= 0 &&
            setsockopt(self->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
            bind(self->socket, address->ai_addr, address->ai_addrlen) == 0) ||
           fail_to_listen(self, why);
}

api *api_open(const settings *config, failure *why)
{
    struct addrinfo *address = resolve(config->listen, why);
    if (!address)
        return nullptr;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    api *self = g_new0(api, 1);
    self->config = config;
    self->socket = -1;
    self->loopback = is_loopback(address->ai_addr);
    bool opened = access_configure(self, why) &&
                  webhooks_check_secrets(config->webhook_secrets, why) &&
                  bind_socket(self, address, why);
    freeaddrinfo(address);
    if (opened)
        return self;
    api_close(self, 0);
    return nullptr;
}

static void track_connection(void *context, struct MHD_Connection *connection, void **state,
                             enum MHD_ConnectionNotificationCode event)
{
    const api *self = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *state = client_add(
            self->clients,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        client_remove(*state);
}

static void log_listening(const api *self)
{
    struct sockaddr_storage address = {};
    socklen_t length = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(self->socket, (struct sockaddr *)&address, &length);
    getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    log_event("info", "listening", "{s:o, s:s, s:i, s:i}", "url",
              json_sprintf(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port),
              "version", STEMD_VERSION, "workers", self->config->workers, "api_keys",
              g_strv_length(self->keys));
}

bool api_start(api *self, service *jobs, failure *why)
{
    const settings *config = self->config;
    self->jobs = jobs;
    if (listen(self->socket, SOMAXCONN) != 0)
        return fail_to_listen(self, why);
    self->clients =
        clients_start(config->max_connections, config->client_timeout, config->idle_seconds);
    self->requests = shares_new(config->max_connections, jobs->queue.owner_count);
    self->waits = shares_new(config->max_connections / 2, jobs->queue.owner_count);
    self->webhooks = webhooks_start(self);
    const struct MHD_OptionItem options[] = {
        {.option = MHD_OPTION_LISTEN_SOCKET, .value = self->socket},
        {.option = MHD_OPTION_CONNECTION_LIMIT,
         .value = config->max_connections + SPARE_CONNECTIONS},
        {.option = MHD_OPTION_CONNECTION_TIMEOUT, .value = (intptr_t)config->client_timeout},
        {.option = MHD_OPTION_CONNECTION_MEMORY_LIMIT, .value = CONNECTION_BYTES},
        {.option = MHD_OPTION_THREAD_STACK_SIZE, .value = STACK_BYTES},
        {.option = MHD_OPTION_NOTIFY_CONNECTION,
         .value = (intptr_t)track_connection,
         .ptr_value = self},
        {.option = MHD_OPTION_NOTIFY_COMPLETED,
         .value = (intptr_t)exchange_ended,
         .ptr_value = self},
        {.option = MHD_OPTION_END},
    };
    self->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr,
        nullptr, exchange_step, self, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!self->daemon)
        return fail_as(why, FAIL_IO_ERROR, "cannot start the HTTP server");
    log_listening(self);
    return true;
}

int api_synchronous_callers(const api *self)
{
    return self->synchronous;
}

void api_close(api *self, double seconds)
{
    self->closing = true;
    if (self->daemon) {
        MHD_quiesce_daemon(self->daemon);
        shutdown(self->socket, SHUT_RDWR); /* or new clients would hang in the backlog */
        double deadline = monotonic_seconds() + seconds;
        while (self->in_flight > 0 && monotonic_seconds() < deadline)
            sleep_seconds(0.01);
        MHD_stop_daemon(self->daemon);
    }
    if (self->webhooks)
        webhooks_stop(self->webhooks);
    if (self->clients) {
        clients_stop(self->clients);
        shares_free(self->requests);
        shares_free(self->waits);
    }
    close(self->socket);
    g_strfreev(self->keys);
    g_free(self->public_url);
    g_free(self);
    curl_global_cleanup();
}
