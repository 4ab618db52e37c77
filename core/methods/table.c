#include "core/methods/method.h"

#include <string.h>

static const sd_method *const methods[] = {
    &sd_method_auto,  &sd_method_idlma, &sd_method_duong,    &sd_method_wiener, &sd_method_auxiva,
    &sd_method_ilrma, &sd_method_mnmf,  &sd_method_fastmnmf, &sd_method_imm,
};

const stemd_method_info *stemd_method_describe(size_t index)
{
    return index < SD_COUNT(methods) ? &methods[index]->info : NULL;
}

const sd_method *sd_method_find(const char *name)
{
    for (size_t i = 0; i < SD_COUNT(methods); i++)
        if (strcmp(methods[i]->info.name, name) == 0)
            return methods[i];
    return NULL;
}
