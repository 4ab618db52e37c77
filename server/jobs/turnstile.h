/* Lets a few threads through at a time, in order of arrival, except that an owner's many cannot all
 * stand before another's first. */
#ifndef TURNSTILE_H
#define TURNSTILE_H

typedef struct turnstile turnstile;

turnstile *turnstile_new(int places);
void turnstile_free(turnstile *self);

void turnstile_enter(turnstile *self, const char *owner);
void turnstile_leave(turnstile *self, const char *owner);

#endif
