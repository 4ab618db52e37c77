#include "core/train/effects.h"

#include "core/dsp/signal.h"

#include <math.h>

/* A ratio of 1.5 to 4, over a threshold somewhat below the mean level. */
static void compress(float *samples, size_t length, int rate, sd_random *random)
{
    enum { RUN = 32 };
    double threshold = sd_dot(samples, samples, length) / (double)length *
                           pow(10, sd_random_uniform(random, -1.5, 0)) +
                       1e-9;
    double slope = (1 / sd_random_uniform(random, 1.5, 4) - 1) / 2, level = threshold;
    double attack = RUN / (sd_random_uniform(random, 0.005, 0.02) * rate),
           release = RUN / (sd_random_uniform(random, 0.05, 0.2) * rate);
    float gain = 1;
    for (size_t start = 0; start + RUN <= length; start += RUN) {
        double power = sd_dot(samples + start, samples + start, RUN) / RUN;
        level += (power > level ? attack : release) * (power - level);
        float step = ((float)pow(fmax(level / threshold, 1), slope) - gain) / RUN;
        for (size_t t = start; t < start + RUN; t++)
            samples[t] *= gain += step;
    }
}

/* Adds a copy whose delay sways about `seconds`, which detunes it by up to `cents`. */
static void add_delayed(float *samples, size_t length, int rate, double seconds, double cents,
                        double db, sd_random *random)
{
    double turn = 2 * M_PI * sd_random_uniform(random, 0.3, 1.5) / rate;
    double sway = fmin(cents * M_LN2 / 1200 / turn, 0.8 * seconds * rate);
    double phase = sd_random_uniform(random, 0, 2 * M_PI), sine = sin(phase), cosine = cos(phase);
    float gain = (float)pow(10, db / 20);
    for (size_t t = length; t-- > 0; sine += turn * cosine, cosine -= turn * sine) {
        double from = (double)t - seconds * rate - sway * sine - 3;
        if (from >= 0)
            samples[t] += gain * sd_cubic(samples + (size_t)from, (float)(from - floor(from)));
    }
}

void sd_add_effects(float *samples, size_t length, int rate, double chance, sd_random *random)
{
    if (sd_random_chance(random, chance))
        compress(samples, length, rate, random);
    if (sd_random_chance(random, chance)) {
        double seconds = sd_random_uniform(random, 0.012, 0.04),
               db = sd_random_uniform(random, -10, 0);
        add_delayed(samples, length, rate, seconds, 25, db, random);
    }
    if (sd_random_chance(random, chance)) {
        double seconds = sd_random_uniform(random, 0.08, 0.5),
               db = sd_random_uniform(random, -20, -7);
        add_delayed(samples, length, rate, seconds, 3, db, random);
    }
}
