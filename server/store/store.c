#include "server/store/store.h"

bool store_has(store *self, const char *key, failure *why)
{
    char byte;
    store_reader *reader = self->open(self, key, 0, 1);
    bool found = reader->read(reader, &byte, 1, why) > 0;
    reader->close(reader);
    return found;
}
