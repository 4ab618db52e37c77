/* Sources are aligned a pair at a time, on two cues of Sawada et al.: the correlation of power
 * ratios between bins (2007), and the direction of arrival (2004). In each bin, the pair's balance
 * is the difference of their power ratios, frame by frame; swapping the two only changes its sign.
 * The signs form a Markov chain over frequency: each bin has evidence for its own, and a coupling
 * to the bin below. The Viterbi algorithm finds the best, so whole runs of bins change together. */
#include "core/spatial/permutation.h"

#include "core/dsp/product.h"
#include "core/kernels/kernels.h"
#include "core/spatial/direction.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    GROUPS = 128,    /* of neighbouring bins, whose mean balances stand for the whole spectrum */
    ROUNDS = 5,      /* at most, for a pair; one that swaps nothing is the last */
    SPAN_ROUNDS = 3, /* of those, in which a span of groups may be swapped as one */
};
/* Added to the two directions' mismatches, so that bins where they are alike give no evidence. */
static const float LEAST_MISMATCH = 0.02F;

/* How much each kind of evidence counts; all lie between -1 and 1 for a bin. Directions mislead in
 * rooms with strong echoes, and a network about whole bands, so neither may outvote the rest. */
static const float HINT_WEIGHT = 0.5F, LEAD_WEIGHT = 3, SPECTRUM_WEIGHT = 2,
                   DIRECTION_WEIGHT = 0.7F, COUPLING_WEIGHT = 2;

typedef struct {
    sd_demixer *demixer;
    const sd_variances *guide;
    sd_guide_role role;
    int first, second;        /* the pair */
    sd_variances power;       /* of each output at the microphones */
    float *balance;           /* bins x stride: centred, and of unit length */
    float complex *columns;   /* outputs x bins x channels: those of W^-1, at unit length */
    float complex *steering;  /* the same for the pair's fitted directions */
    float *guided, *evidence; /* for each bin's present order: from the guide, and in all */
    float *coupling;          /* of each bin to the one below */
    float *group_sums,
        *references;          /* GROUPS x stride: mean balances, and their means by proximity */
    float *proximity, *links; /* GROUPS x GROUPS */
    bool (*came_swapped)[2], *to_swap;
    sd_direction_finder finders[2];
} alignment_run;

static float complex *vector_at(const alignment_run *run, float complex *vectors, int index,
                                size_t bin)
{
    return vectors + (index * run->power.bins + bin) * run->demixer->x.channels;
}

static void measure_chunk(void *context, size_t chunk, int)
{
    alignment_run *run = context;
    const sd_demixer *demixer = run->demixer;
    sd_bin_shape shape = demixer->shape;
    int size = shape.channels;
    size_t bin, end;
    shape.source_stride = run->power.bins * shape.stride;
    for (sd_chunk_range(demixer->x.bins, chunk, &bin, &end); bin < end; bin++) {
        sd_complex mixing[SD_MATRIX_SIZE], scaled[SD_MATRIX_SIZE];
        const sd_complex *w = sd_demixer_matrix(demixer, bin);
        sd_matrix_invert(size, w, mixing);
        for (int n = 0; n < size; n++) {
            double spread = 0;
            for (int m = 0; m < size; m++)
                spread += sd_norm(mixing[m * size + n]);
            for (int m = 0; m < size; m++) {
                scaled[n * size + m] = sqrt(spread) * w[n * size + m];
                vector_at(run, run->columns, n, bin)[m] =
                    (float complex)(mixing[m * size + n] / sqrt(spread));
            }
        }
        sd_demix_kernels()->demix(&shape, scaled, demixer->noise[bin],
                                  sd_spectrogram_row(&demixer->x, bin, 0), nullptr,
                                  sd_variances_row(&run->power, 0, bin));
    }
}

static void balance_chunk(void *context, size_t chunk, int)
{
    alignment_run *run = context;
    size_t bin, end, stride = run->power.stride;
    float weight = run->role == SD_GUIDE_LEADS ? LEAD_WEIGHT : HINT_WEIGHT;
    sd_rows shape = {1, stride, run->demixer->shape.valid};
    for (sd_chunk_range(run->power.bins, chunk, &bin, &end); bin < end; bin++) {
        const float *pair[] = {sd_variances_row(&run->power, run->first, bin),
                               sd_variances_row(&run->power, run->second, bin)};
        sd_source_kernels()->balance(shape, pair[0], pair[1], run->balance + bin * stride);
        if (run->guide)
            run->guided[bin] =
                weight * sd_source_kernels()->agreement(
                             shape, pair[0], pair[1], sd_variances_row(run->guide, run->first, bin),
                             sd_variances_row(run->guide, run->second, bin));
    }
}

static size_t first_bin_of(const alignment_run *run, size_t group)
{
    return (group * run->power.bins + GROUPS - 1) / GROUPS;
}

static float correlation(const alignment_run *run, const float *a, const float *b)
{
    return (float)sd_dot(a, b, run->power.stride);
}

static void sum_group(void *context, size_t group, int)
{
    const alignment_run *run = context;
    size_t first = first_bin_of(run, group), stride = run->power.stride;
    float *sum = run->group_sums + group * stride;
    memset(sum, 0, stride * sizeof *sum);
    for (size_t bin = first; bin < first_bin_of(run, group + 1); bin++)
        sd_kernels()->blend(sum, 1, run->balance + bin * stride,
                            (float)GROUPS / (float)run->power.bins, stride);
}

/* Compares each bin with a mean over the spectrum that favours the bins nearest to it. */
static void weigh_neighbours(void *context, size_t chunk, int)
{
    const alignment_run *run = context;
    size_t first, end, bins = run->power.bins, stride = run->power.stride;
    sd_chunk_range(GROUPS, chunk, &first, &end);
    sd_matrix_product(SD_PLAIN_PRODUCT, end - first, stride, GROUPS,
                      run->proximity + first * GROUPS, run->group_sums, 0,
                      run->references + first * stride);
    for (size_t bin = first_bin_of(run, first); bin < first_bin_of(run, end); bin++) {
        const float *balance = run->balance + bin * stride;
        run->evidence[bin] +=
            SPECTRUM_WEIGHT *
            correlation(run, balance, run->references + bin * GROUPS / bins * stride);
        run->coupling[bin] =
            bin ? COUPLING_WEIGHT * correlation(run, balance, balance - stride) : 0;
    }
}

static float direction_match(const alignment_run *run, int output, int direction, size_t bin)
{
    const float complex *column = vector_at(run, run->columns, output, bin),
                        *steering = vector_at(run, run->steering, direction, bin);
    float complex sum = 0;
    for (int m = 0; m < run->demixer->x.channels; m++)
        sum += sd_times(column[m], conjf(steering[m]));
    return sd_power(sum);
}

static void fit_direction(void *context, size_t which, int)
{
    const alignment_run *run = context;
    sd_fit_steering_vector(&run->finders[which],
                           vector_at(run, run->columns, which ? run->second : run->first, 0),
                           run->demixer->x.channels, vector_at(run, run->steering, (int)which, 0));
}

static void weigh_directions(void *context, size_t chunk, int)
{
    const alignment_run *run = context;
    size_t bin, end;
    for (sd_chunk_range(run->power.bins, chunk, &bin, &end); bin < end; bin++) {
        float kept = 2 - direction_match(run, run->first, 0, bin) -
                     direction_match(run, run->second, 1, bin);
        float swapped = 2 - direction_match(run, run->first, 1, bin) -
                        direction_match(run, run->second, 0, bin);
        run->evidence[bin] +=
            DIRECTION_WEIGHT * (swapped - kept) / (swapped + kept + LEAST_MISMATCH);
    }
}

static void swap_bin(alignment_run *run, size_t bin)
{
    int size = run->demixer->x.channels;
    size_t stride = run->power.stride;
    sd_complex *w = sd_demixer_matrix(run->demixer, bin);
    cblas_zswap(size, w + run->first * size, 1, w + run->second * size, 1);
    cblas_sswap((int)stride, sd_variances_row(&run->power, run->first, bin), 1,
                sd_variances_row(&run->power, run->second, bin), 1);
    cblas_cswap(size, vector_at(run, run->columns, run->first, bin), 1,
                vector_at(run, run->columns, run->second, bin), 1);
    cblas_sscal((int)stride, -1, run->balance + bin * stride, 1);
    run->guided[bin] = -run->guided[bin];
}

static void swap_chunk(void *context, size_t chunk, int)
{
    alignment_run *run = context;
    size_t bin, end;
    for (sd_chunk_range(run->power.bins, chunk, &bin, &end); bin < end; bin++)
        if (run->to_swap[bin])
            swap_bin(run, bin);
}

/* Returns how many bins it swapped. */
static size_t swap_best_runs(alignment_run *run)
{
    size_t bins = run->power.bins, swaps = 0;
    double score[2] = {0, 0}; /* with the latest bin kept, and swapped */
    for (size_t bin = 0; bin < bins; bin++) {
        double next[2];
        for (int swapped = 0; swapped < 2; swapped++) {
            double stay = score[swapped] + run->coupling[bin],
                   change = score[!swapped] - run->coupling[bin];
            run->came_swapped[bin][swapped] = stay >= change ? swapped : !swapped;
            next[swapped] =
                fmax(stay, change) + (swapped ? -run->evidence[bin] : run->evidence[bin]);
        }
        memcpy(score, next, sizeof score);
    }
    bool swapped = score[1] > score[0];
    for (size_t bin = bins; bin-- > 0; swapped = run->came_swapped[bin][swapped])
        swaps += run->to_swap[bin] = swapped;
    sd_pool_run(run->demixer->pool, SD_CHUNKS, swap_chunk, run);
    return swaps;
}

/* The weakest coupling near the boundary between a group and the one below it. */
static float boundary_coupling(const alignment_run *run, size_t group)
{
    size_t bins = run->power.bins, reach = bins / GROUPS / 2, at = first_bin_of(run, group);
    if (group == 0 || at >= bins)
        return 0;
    float weakest = INFINITY;
    for (size_t bin = SD_MAX(at - reach, 1); bin < SD_MIN(at + reach + 1, bins); bin++)
        weakest = fminf(weakest, run->coupling[bin]);
    return weakest;
}

/* The block permutation problem: the bins of a wide swapped band correlate with each other, so none
 * has evidence against its order. This correlates every span of groups with the spectrum outside
 * it, and swaps the worst if that is negative. */
static bool swap_worst_span(alignment_run *run)
{
    size_t bins = run->power.bins;
    float hold[GROUPS] = {}, edge[GROUPS + 1], scale = SPECTRUM_WEIGHT * (float)bins / GROUPS;
    sd_matrix_product(SD_TRANSPOSE_SECOND, GROUPS, GROUPS, run->power.stride, run->group_sums,
                      run->group_sums, 0, run->links);
    for (size_t g = 0; g < GROUPS; g++) {
        for (size_t h = 0; h < GROUPS; h++) {
            float proximity = (run->proximity[g * GROUPS + h] + run->proximity[h * GROUPS + g]) / 2;
            run->links[g * GROUPS + h] *= g == h ? 0 : scale * proximity;
            hold[g] += run->links[g * GROUPS + h];
        }
        for (size_t bin = first_bin_of(run, g); bin < first_bin_of(run, g + 1); bin++)
            hold[g] += run->guided[bin];
        edge[g] = boundary_coupling(run, g);
    }
    edge[GROUPS] = 0;
    float inner[GROUPS] = {}; /* the links from each group to the span's earlier ones */
    float worst = -1;
    size_t worst_first = 0, worst_end = 0;
    for (size_t first = GROUPS; first-- > 0;) {
        float span = 0;
        for (size_t g = first; g < GROUPS; g++) {
            inner[g] += run->links[g * GROUPS + first];
            span += hold[g] - 2 * inner[g];
            if (span + edge[first] + edge[g + 1] < worst) {
                worst = span + edge[first] + edge[g + 1];
                worst_first = first;
                worst_end = g + 1;
            }
        }
    }
    for (size_t bin = first_bin_of(run, worst_first); bin < first_bin_of(run, worst_end); bin++)
        swap_bin(run, bin);
    return worst_end > 0;
}

static void align_pair(alignment_run *run)
{
    sd_pool *pool = run->demixer->pool;
    sd_pool_run(pool, SD_CHUNKS, balance_chunk, run);
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(run->evidence, run->guided, run->power.bins * sizeof *run->evidence);
        if (run->role != SD_GUIDE_ALONE) {
            sd_pool_run(pool, GROUPS, sum_group, run);
            sd_pool_run(pool, SD_CHUNKS, weigh_neighbours, run);
            if (round < SPAN_ROUNDS && swap_worst_span(run))
                continue;
            sd_pool_run(pool, 2, fit_direction, run);
            sd_pool_run(pool, SD_CHUNKS, weigh_directions, run);
        }
        if (!swap_best_runs(run))
            break;
    }
}

static void fill_proximity(float *proximity)
{
    for (int group = 0; group < GROUPS; group++, proximity += GROUPS) {
        float total = 0;
        for (int other = 0; other < GROUPS; other++)
            total += proximity[other] = 1 / ((float)abs(other - group) + 2);
        cblas_sscal(GROUPS, 1 / total, proximity, 1);
    }
}

bool sd_align_permutations(sd_demixer *demixer, int sources, const sd_variances *guide,
                           sd_guide_role role)
{
    assert(sources <= demixer->x.channels && (guide || role == SD_GUIDE_HINTS));
    sd_arena arena = {};
    size_t bins = demixer->x.bins, stride = demixer->x.stride;
    alignment_run run = {
        .demixer = demixer,
        .guide = guide,
        .role = role,
        .power = sd_variances_alloc(&demixer->x, demixer->x.channels, demixer->pool, &arena),
        .balance = sd_arena_buffer(&arena, bins * stride),
        .columns = sd_arena_alloc(&arena, bins * demixer->x.channels * demixer->x.channels,
                                  sizeof(float complex)),
        .steering = sd_arena_alloc(&arena, 2 * bins * demixer->x.channels, sizeof(float complex)),
        .guided = sd_arena_floats(&arena, bins),
        .evidence = sd_arena_floats(&arena, bins),
        .coupling = sd_arena_floats(&arena, bins),
        .group_sums = sd_arena_buffer(&arena, GROUPS * stride),
        .proximity = sd_arena_floats(&arena, GROUPS * GROUPS),
        .links = sd_arena_floats(&arena, GROUPS * GROUPS),
        .references = sd_arena_buffer(&arena, GROUPS * stride),
        .to_swap = sd_arena_alloc(&arena, bins, sizeof *run.to_swap),
        .came_swapped = sd_arena_alloc(&arena, bins, sizeof *run.came_swapped),
    };
    sd_fft *fft = sd_fft_create(sd_direction_fft_size(bins));
    for (int k = 0; k < 2; k++)
        run.finders[k] = sd_direction_finder_alloc(fft, sd_direction_fft_size(bins), bins, &arena);
    bool ready = fft && !arena.failed;
    if (ready) {
        fill_proximity(run.proximity);
        sd_pool_run(demixer->pool, SD_CHUNKS, measure_chunk, &run);
    }
    /* With more than two sources, one swap can open the way for another. */
    for (int pass = 0; ready && pass < (sources > 2 ? 2 : 1); pass++)
        for (run.first = 0; run.first < sources; run.first++)
            for (run.second = run.first + 1; run.second < sources; run.second++)
                align_pair(&run);
    sd_fft_destroy(fft);
    sd_arena_free(&arena);
    return ready;
}
