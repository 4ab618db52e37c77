/* BSS Eval for source images.
 *
 * With s a reference, e its estimate, Ps the projection on filtered copies of s and P that on
 * filtered copies of all references, e = s + (Ps e - s) + (P e - Ps e) + (e - P e): the target,
 * spatial distortion, interference and artefacts. The spaces are nested, so every term's energy
 * follows from correlations, and the audio is read only once. */
#include "core/base/assignment.h"
#include "core/eval/projection.h"

#include <math.h>
#include <string.h>

enum { MAX_TRACKS = 2 * STEMD_MAX_IMAGES + 1 };

typedef struct {
    int references, estimates, channels;
    int count;
    const stemd_track *tracks[MAX_TRACKS]; /* references, estimates, then any mixture */
    double energy[MAX_TRACKS];
    double mixture_error[STEMD_MAX_IMAGES]; /* |mixture - reference|^2 */
    stemd_error *error;
} comparison;

static stemd_status check_formats(const comparison *c)
{
    const stemd_track *first = c->tracks[0];
    if (c->channels > STEMD_MAX_MICROPHONES)
        return stemd_fail(c->error, STEMD_ERR_LIMIT, "%s has %d channels; the limit is %d",
                          first->name, c->channels, STEMD_MAX_MICROPHONES);
    for (int k = 1; k < c->count; k++) {
        const stemd_track *track = c->tracks[k];
        if (track->reader.rate != first->reader.rate)
            return stemd_fail(c->error, STEMD_ERR_INPUT,
                              "the sample rates differ: %d Hz in %s, %d Hz in %s",
                              first->reader.rate, first->name, track->reader.rate, track->name);
        if (track->reader.channels != c->channels)
            return stemd_fail(c->error, STEMD_ERR_INPUT,
                              "the channel counts differ: %d in %s, %d in %s", c->channels,
                              first->name, track->reader.channels, track->name);
    }
    return STEMD_OK;
}

/* Fills `block` with each track's channels in turn, padded with silence at the end. */
static stemd_status read_block(const comparison *c, int64_t position, float *block, size_t *length,
                               stemd_warnings *warnings)
{
    for (int k = 0; k < c->count; k++) {
        const stemd_reader *reader = &c->tracks[k]->reader;
        float *rows[STEMD_MAX_MICROPHONES];
        size_t got = 0;
        for (int i = 0; i < c->channels; i++)
            rows[i] = block + (k * c->channels + i) * SD_CORRELATOR_BLOCK;
        SD_TRY(reader->read(reader->state, rows, SD_CORRELATOR_BLOCK, &got, warnings, c->error));
        for (int i = 0; i < c->channels; i++)
            memset(rows[i] + got, 0, (SD_CORRELATOR_BLOCK - got) * sizeof *block);
        if (k > 0 && got != *length) {
            int64_t end = position + (int64_t)SD_MIN(got, *length);
            return stemd_fail(c->error, STEMD_ERR_INPUT,
                              "the lengths differ: %s ends after %lld samples (%.3f s), and %s "
                              "goes on",
                              c->tracks[got < *length ? k : 0]->name, (long long)end,
                              (double)end / reader->rate, c->tracks[got < *length ? 0 : k]->name);
        }
        *length = got;
    }
    return STEMD_OK;
}

static void add_energies(comparison *c, const float *block)
{
    int size = c->channels * SD_CORRELATOR_BLOCK, given = c->references + c->estimates;
    for (int t = 0; t < size; t++) {
        double mixture = c->count > given ? block[given * size + t] : 0;
        for (int k = 0; c->count == given && k < c->references; k++)
            mixture += block[k * size + t];
        for (int k = 0; k < c->count; k++)
            c->energy[k] += (double)block[k * size + t] * block[k * size + t];
        for (int k = 0; k < c->references; k++)
            c->mixture_error[k] += pow(mixture - block[k * size + t], 2);
    }
}

static stemd_status correlate(comparison *c, sd_correlator *correlator, float *block,
                              stemd_warnings *warnings)
{
    size_t length = SD_CORRELATOR_BLOCK;
    for (int64_t position = 0; length == SD_CORRELATOR_BLOCK; position += (int64_t)length) {
        SD_TRY(read_block(c, position, block, &length, warnings));
        add_energies(c, block);
        sd_correlator_add(correlator, block);
    }
    /* A silent estimate is harmless when there are enough others to choose from. */
    int spare = c->estimates - c->references;
    for (int k = 0; k < c->count; k++) {
        bool estimate = k >= c->references && k < c->references + c->estimates;
        if (c->energy[k] == 0 && !(estimate && spare-- > 0))
            return stemd_fail(c->error, STEMD_ERR_UNSUITABLE,
                              "%s is silent, and ratios to silence are undefined: leave that "
                              "source out",
                              c->tracks[k]->name);
    }
    return STEMD_OK;
}

/* Energies found by subtraction may round to zero or below. */
static double decibels(double wanted, double unwanted)
{
    if (wanted <= 0 || unwanted <= 0)
        return wanted <= 0 ? -STEMD_MAX_DB : STEMD_MAX_DB;
    return fmin(fmax(10 * log10(wanted / unwanted), -STEMD_MAX_DB), STEMD_MAX_DB);
}

/* The energy of each estimate's projection on `count` references from `first`. */
static stemd_status project(const comparison *c, const sd_correlations *correlations, int first,
                            int count, double energies[STEMD_MAX_IMAGES])
{
    double by_channel[STEMD_MAX_IMAGES * STEMD_MAX_MICROPHONES];
    SD_TRY(
        sd_project(correlations, first * c->channels, count * c->channels, by_channel, c->error));
    memset(energies, 0, STEMD_MAX_IMAGES * sizeof *energies);
    for (int i = 0; i < c->estimates * c->channels; i++)
        energies[i / c->channels] += by_channel[i];
    return STEMD_OK;
}

static stemd_score score_pair(const comparison *c, const sd_correlations *correlations,
                              int reference, int estimate, double on_own, double on_all)
{
    int track = c->references + estimate;
    double target = c->energy[reference], total = c->energy[track], shared = 0;
    for (int i = 0; i < c->channels; i++)
        shared +=
            *sd_correlation(correlations, reference * c->channels + i, track * c->channels + i);
    stemd_score score = {
        .estimate = estimate,
        .sdr = decibels(target, total - 2 * shared + target),
        .isr = decibels(target, on_own - 2 * shared + target),
        .sir = decibels(on_own, on_all - on_own),
        .sar = decibels(on_all, total - on_all),
        .sdr_improvement = NAN,
    };
    if (c->references > 1 || c->count > c->references + c->estimates)
        score.sdr_improvement = score.sdr - decibels(target, c->mixture_error[reference]);
    return score;
}

/* Spare estimates go to references that are not there, and score nothing. */
static void pair_by_sir(const comparison *c, stemd_score table[][STEMD_MAX_IMAGES],
                        stemd_score *scores)
{
    sd_scores sirs = {};
    int estimate_of[STEMD_MAX_IMAGES];
    for (int r = 0; r < c->references; r++)
        for (int e = 0; e < c->estimates; e++)
            sirs.of[r][e] = table[r][e].sir;
    sd_best_assignment(&sirs, c->estimates, estimate_of);
    for (int r = 0; r < c->references; r++)
        scores[r] = table[r][estimate_of[r]];
}

static stemd_status score_all(const comparison *c, sd_correlations correlations, bool in_order,
                              stemd_score *scores)
{
    stemd_score table[STEMD_MAX_IMAGES][STEMD_MAX_IMAGES] = {};
    double on_all[STEMD_MAX_IMAGES], on_own[STEMD_MAX_IMAGES];
    SD_TRY(project(c, &correlations, 0, c->references, on_all));
    for (int r = 0; r < c->references; r++) {
        SD_TRY(project(c, &correlations, r, 1, on_own));
        for (int e = 0; e < c->estimates; e++)
            table[r][e] = score_pair(c, &correlations, r, e, on_own[e], on_all[e]);
        scores[r] = table[r][r];
    }
    if (!in_order)
        pair_by_sir(c, table, scores);
    return STEMD_OK;
}

stemd_status stemd_evaluate(const stemd_evaluation *evaluation, stemd_score *scores,
                            stemd_warnings *warnings, stemd_error *error)
{
    comparison c = {.references = evaluation->reference_count,
                    .estimates = evaluation->estimate_count,
                    .error = error};
    if (c.references < 1 || SD_MAX(c.references, c.estimates) > STEMD_MAX_IMAGES)
        return stemd_fail(error, STEMD_ERR_LIMIT, "give 1 to %d references and estimates",
                          STEMD_MAX_IMAGES);
    if (c.estimates < c.references)
        return stemd_fail(error, STEMD_ERR_INPUT,
                          "each reference needs an estimate, but there are %d and only %d",
                          c.references, c.estimates);
    if (evaluation->in_order)
        c.estimates = c.references;
    for (int k = 0; k < c.references; k++)
        c.tracks[c.count++] = &evaluation->references[k];
    for (int k = 0; k < c.estimates; k++)
        c.tracks[c.count++] = &evaluation->estimates[k];
    if (evaluation->mixture)
        c.tracks[c.count++] = evaluation->mixture;
    c.channels = c.tracks[0]->reader.channels;
    SD_TRY(check_formats(&c));

    sd_arena arena = {};
    float *block = sd_arena_floats(&arena, c.count * c.channels * SD_CORRELATOR_BLOCK);
    sd_correlator *correlator =
        sd_correlator_create(c.references * c.channels, (c.references + c.estimates) * c.channels);
    stemd_status status =
        block && correlator ? correlate(&c, correlator, block, warnings) : sd_out_of_memory(error);
    if (status == STEMD_OK)
        status = score_all(&c, sd_correlator_finish(correlator), evaluation->in_order, scores);
    sd_correlator_destroy(correlator);
    sd_arena_free(&arena);
    return status;
}
