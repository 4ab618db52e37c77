/* Settings that are lists. */
#ifndef LISTS_H
#define LISTS_H

/* The items between commas and blanks; `list` may be nullptr. For g_strfreev. */
char **split_list(const char *list);

#endif
