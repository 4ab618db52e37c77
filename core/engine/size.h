/* How much audio a job holds at once, and so how much memory it needs. */
#ifndef SD_SIZE_H
#define SD_SIZE_H

#include <stddef.h>

/* In samples. */
size_t sd_longest_block(int rate, int channels);

#endif
