#include "core/base/base.h"

#include <stdio.h>
#include <string.h>

bool sd_list_next(const char **list, char *item, size_t size)
{
    const char *start = *list + strspn(*list, ", \t");
    size_t length = strcspn(start, ",");
    *list = start + length;
    while (length && (start[length - 1] == ' ' || start[length - 1] == '\t'))
        length--;
    snprintf(item, size, "%.*s", (int)length, start);
    return length > 0;
}

int sd_list_find(const char *list, const char *item)
{
    char candidate[2 * STEMD_NAME_SIZE];
    for (int index = 0; sd_list_next(&list, candidate, sizeof candidate); index++)
        if (strcmp(candidate, item) == 0)
            return index;
    return -1;
}
