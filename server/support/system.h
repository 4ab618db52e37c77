/* Time, threads, and how much of the machine this process may use. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <pthread.h>
#include <stdint.h>
#include <time.h>

/* An empty variable counts as unset. */
const char *environment_or(const char *name, const char *fallback);

double monotonic_seconds();
void sleep_seconds(double seconds);
/* `seconds` from now on CLOCK_MONOTONIC, for pthread's timed waits. */
struct timespec deadline_in(double seconds);
/* Exponential backoff: the pause after `failures` earlier ones, with up to a quarter more as jitter
 * so that replicas do not retry in step. */
double backoff_seconds(double first, int failures, double most);

/* Like a small allocation, this ends the process if it fails. */
void start_thread(pthread_t *thread, void *(*run)(void *), void *context);

/* Extrapolates from the work done so far; negative while it is too early to tell. */
double seconds_left(double elapsed, double fraction);

/* Makes malloc keep and reuse what is freed, and take its next `bytes` in huge pages. Otherwise
 * each stage of a job gets fresh pages from the kernel, and clearing them takes a fifth of the
 * time. */
void system_keep_heap(size_t bytes);

/* The smaller of what the machine has and what the process's cgroups allow. */
int system_cores();
int64_t system_memory();

/* The lowest number in `file` from a cgroup up to the root, or INFINITY. A file with two numbers,
 * as cpu.max has, counts as their ratio. */
double cgroup_limit(const char *mount, const char *group, const char *file);

#endif
