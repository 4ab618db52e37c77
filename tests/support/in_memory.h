/* Separates audio without touching a file, and makes mixtures to separate. */
#ifndef TESTS_IN_MEMORY_H
#define TESTS_IN_MEMORY_H

#include "core/dsp/signal.h"

typedef struct {
    stemd_status status;
    stemd_error error;
    stemd_result *result; /* nullptr after a failure */
    sd_signal stems[STEMD_MAX_STEMS];
    sd_arena arena;
} separated;

/* `options` is "name=value" pairs with spaces between. Free the result with free_separated. */
separated separate_files_in_memory(const sd_signal *mix, int rate, const char *options,
                                   const stemd_runtime *runtime); /* a file for each channel */
separated separate_in_memory(const sd_signal *mix, int rate, const char *options,
                             const stemd_runtime *runtime);
void free_separated(separated *run);

/* Noises that come and go independently, each reaching every microphone with its own gain and
 * delay. `images`, unless nullptr, gets each source at the microphones. */
sd_signal make_mixture(sd_random *random, int sources, int channels, size_t length,
                       sd_signal *images, sd_arena *arena);

/* How far `estimate` is below `truth` in error, in dB. */
double signal_to_error_db(const sd_signal *truth, const sd_signal *estimate);

/* How many cases a test should try. TRIALS=n in the environment makes it more, or fewer. */
int trials(int usual);

#endif
