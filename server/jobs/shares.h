/* How API keys share a limited thing, such as the connections. queue.c does the same in SQL.
 *
 * While any of it is free, an owner gets more if it has less than an equal share, or less than what
 * is free. So one owner among many can use half, and always leaves some for the next. */
#ifndef SHARES_H
#define SHARES_H

/* Safe to use from any thread. */
typedef struct shares shares;

shares *shares_new(int limit, int owner_count);
void shares_free(shares *self);

bool shares_take(shares *self, const char *owner);
void shares_give_back(shares *self, const char *owner);
/* The owners that hold some and would be refused more, between spaces. The caller frees it. */
char *shares_list_full(shares *self);

#endif
