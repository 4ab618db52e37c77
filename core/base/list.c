#include "core/base/base.h"

#include <stdio.h>
#include <stdlib.h>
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

stemd_status sd_option_numbers(const stemd_options *options, stemd_option option, int most,
                               sd_numbers *numbers, stemd_error *error)
{
    const char *list = stemd_options_text(options, option),
               *name = stemd_option_describe(option)->name;
    assert(most <= (int)SD_COUNT(numbers->items));
    uint64_t seen = numbers->count = 0;
    for (char item[STEMD_NAME_SIZE], *end; list && sd_list_next(&list, item, sizeof item);) {
        long first = strtol(item, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (*end || first < 1 || last < first || last > most)
            return stemd_fail(error, STEMD_ERR_OPTION,
                              "%s must list numbers from 1 to %d, such as 1,3-5, not '%s'", name,
                              most, item);
        for (long number = first - 1; number < last; number++) {
            if (seen >> number & 1)
                return stemd_fail(error, STEMD_ERR_OPTION, "%s lists %ld twice", name, number + 1);
            seen |= 1ULL << number;
            numbers->items[numbers->count++] = (int)number;
        }
    }
    return STEMD_OK;
}
