/* Separates a second of hum into speech and background, in memory, and prints their energies.
 *
 *     cc in_memory.c $(pkg-config --cflags --libs stemd) */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <stemd.h>

enum { RATE = 16000, FRAMES = RATE };

/* Each stem arrives in pieces, in order. */
static void receive(void *context, const char *name, const stemd_samples *piece)
{
    double *energy = (double *)context + (strcmp(name, "background") == 0);
    for (size_t t = 0; t < piece->frames; t++)
        *energy += piece->rows[0][t] * piece->rows[0][t];
}

int main(void)
{
    static float hum[FRAMES];
    for (int t = 0; t < FRAMES; t++)
        hum[t] = 0.1F * sinf(6.2831853F * 100 * (float)t / RATE);
    stemd_samples input = {
        .rows = (const float *[]){hum}, .frames = FRAMES, .channels = 1, .rate = RATE};
    const char *options[] = {"stems", "speech,background", NULL};
    double energies[2] = {0};
    stemd_error error;
    if (stemd_separate_samples(&input, options, 1, receive, energies, &error) != STEMD_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("speech %f\nbackground %f\n", energies[0], energies[1]);
    return 0;
}
