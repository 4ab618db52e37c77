#include "server/support/lists.h"

#include <glib.h>

char **split_list(const char *list)
{
    char **items = g_strsplit_set(list ? list : "", ", \t\r\n", -1);
    size_t kept = 0;
    for (char **item = items; *item; item++)
        if (**item)
            items[kept++] = *item;
        else
            g_free(*item);
    items[kept] = nullptr;
    return items;
}
