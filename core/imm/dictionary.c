#include "core/imm/dictionary.h"

#include <string.h>

sd_imm_bands sd_imm_bands_make(size_t bins, double knee, sd_arena *arena)
{
    sd_imm_bands bands = {.edges = sd_arena_alloc(arena, bins + 1, sizeof(size_t))};
    for (size_t bin = 0; bands.edges && bin < bins;) {
        bin = SD_MIN(bin + 1 + (size_t)((double)bin / knee), bins);
        bands.edges[++bands.count] = bin;
    }
    bands.stride = sd_padded(bands.count);
    return bands;
}

void sd_imm_bands_add(const sd_imm_bands *bands, const float complex *spectrum, float weight,
                      float *row)
{
    for (size_t b = 0; b < bands->count; b++) {
        float sum = 0;
        for (size_t bin = bands->edges[b]; bin < bands->edges[b + 1]; bin++)
            sum += sd_power(spectrum[bin]);
        row[b] += weight * sum / (float)(bands->edges[b + 1] - bands->edges[b]);
    }
}

sd_imm_scale sd_imm_scale_make(double lowest, double highest, int steps)
{
    sd_imm_scale scale = {.lowest = lowest, .steps = steps, .count = 0};
    scale.count = (int)ceil(sd_imm_scale_step(&scale, highest) - 1e-9) + 1;
    return scale;
}

double complex sd_imm_glottal_harmonic(int harmonic)
{
    const double open_quotient = 0.25;
    double complex z = 2 * M_PI * I * harmonic * open_quotient, decay = cexp(-z);
    return 27.0 / 4 * (decay + 2 * (1 + 2 * decay) / z - 6 * (1 - decay) / (z * z)) / z;
}

typedef struct {
    float complex *series;
    float *period, *samples;
} atom_scratch;

typedef struct {
    const sd_imm_scale *scale;
    const sd_stft *stft;
    const sd_imm_bands *bands;
    int rate;
    float complex *harmonics;
    size_t table_size;
    sd_fft *fft;
    atom_scratch *scratch;
    float *spectra;
} atom_job;

/* Adding up a thousand sinusoids for each of 721 atoms would take seconds. So one period is made
 * by an inverse FFT, finely enough that interpolating in it is exact to the ear and to the fit. */
static void make_atom(void *context, size_t atom, int thread)
{
    const atom_job *job = context;
    const atom_scratch *own = &job->scratch[thread];
    double cycles = sd_imm_scale_hz(job->scale, (int)atom) / job->rate;
    size_t harmonics = (size_t)(0.5 / cycles), wrap = job->table_size - 1, size = job->stft->size;
    memset(own->series, 0, (job->table_size / 2 + 1) * sizeof *own->series);
    memcpy(own->series, job->harmonics, (harmonics + 1) * sizeof *own->series);
    sd_fft_inverse(job->fft, own->series, own->period);

    /* Frame 0 is centred on sample 0, so the first whole frame is the one after `skipped`. */
    size_t frame = (size / 2 + job->stft->hop - 1) / job->stft->hop;
    size_t skipped = frame * job->stft->hop - size / 2;
    for (size_t t = 0; t < size; t++) {
        double position = (double)t * cycles * (double)job->table_size;
        size_t at = (size_t)position;
        float x = (float)(position - (double)at);
        float a = own->period[(at - 1) & wrap], b = own->period[at & wrap];
        float c = own->period[(at + 1) & wrap], d = own->period[(at + 2) & wrap];
        own->samples[skipped + t] = x * (x - 1) * ((x + 1) * d - (x - 2) * a) / 6 +
                                    (x + 1) * (x - 2) * ((x - 1) * b - x * c) / 2;
    }
    float *row = job->spectra + atom * job->bands->stride, peak = 1e-30F;
    sd_imm_bands_add(job->bands,
                     sd_stft_frame(job->stft, own->samples, skipped + size, frame, thread), 1, row);
    for (size_t b = 0; b < job->bands->count; b++)
        peak = SD_MAX(peak, row[b]);
    for (size_t b = 0; b < job->bands->count; b++)
        row[b] /= peak;
}

float *sd_imm_source_spectra(const sd_imm_scale *scale, const sd_stft *stft, int rate,
                             const sd_imm_bands *bands, sd_arena *arena)
{
    enum { POINTS_PER_CYCLE = 16 }; /* of the highest harmonic */
    size_t harmonics = (size_t)(0.5 * rate / scale->lowest) + 1;
    atom_job job = {
        .scale = scale, .stft = stft, .bands = bands, .rate = rate, .table_size = POINTS_PER_CYCLE};
    while (job.table_size < POINTS_PER_CYCLE * harmonics)
        job.table_size *= 2;
    sd_arena passing = {};
    int threads = sd_pool_threads(stft->pool);
    job.fft = sd_fft_create(job.table_size);
    job.spectra = sd_arena_floats(arena, scale->count * bands->stride);
    job.harmonics = sd_arena_alloc(&passing, harmonics + 1, sizeof *job.harmonics);
    job.scratch = sd_arena_alloc(&passing, threads, sizeof *job.scratch);
    for (int t = 0; job.scratch && t < threads; t++)
        job.scratch[t] = (atom_scratch){
            .series = sd_arena_alloc(&passing, job.table_size / 2 + 1, sizeof(float complex)),
            .period = sd_arena_floats(&passing, job.table_size),
            .samples = sd_arena_floats(&passing, stft->size + stft->hop),
        };
    bool ready = job.fft && job.spectra && job.scratch && !passing.failed;
    if (ready) {
        for (size_t h = 1; h <= harmonics; h++)
            job.harmonics[h] = (float complex)sd_imm_glottal_harmonic((int)h);
        sd_pool_run(stft->pool, scale->count, make_atom, &job);
    }
    sd_fft_destroy(job.fft);
    sd_arena_free(&passing);
    return ready ? job.spectra : nullptr;
}

float *sd_imm_bump_spectra(int count, const sd_imm_bands *bands, sd_arena *arena)
{
    float *spectra = sd_arena_floats(arena, count * bands->stride);
    /* At least four bands long, or the bumps would leave gaps. */
    double length = fmax(2 * floor(ceil((double)bands->count / ((count - 3) / 4.0)) / 2), 4);
    for (int p = 0; spectra && p < count; p++) {
        double first = round((p - 3) * length / 4 + length / 2) - length / 2;
        for (size_t b = 0; b < bands->count; b++) {
            double phase = ((double)b - first) / (length - 1);
            if (phase > 0 && phase < 1)
                spectra[p * bands->stride + b] = (float)pow(sin(M_PI * phase), 2);
        }
    }
    return spectra;
}
