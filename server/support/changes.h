/* Wakes the threads of this process that wait on a topic, such as a job's id.
 *
 * Take the version, read the state, then wait on that version, and no change is missed. Topics
 * share slots, so a wake-up only means that reading again is worthwhile. */
#ifndef CHANGES_H
#define CHANGES_H

unsigned changes_version(const char *topic);
void changes_announce(const char *topic);
/* Whether the version moved on from `seen` within `seconds`. */
bool changes_wait(const char *topic, unsigned seen, double seconds);

#endif
