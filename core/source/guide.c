#include "core/source/guide.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXCERPTS = 4, EXCERPT_MS = 1500, CANDIDATES = 16 };

typedef struct {
    double power;
    size_t start;
} candidate;

static int louder_first(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->power != b->power ? (a->power < b->power) - (a->power > b->power)
                                : (a->start > b->start) - (a->start < b->start);
}

/* Takes a fairly loud excerpt from each part of the signal. The very loudest is too often a clap or
 * a knocked microphone. */
static void cut_excerpts(const sd_signal *mix, size_t excerpt, sd_signal *sample)
{
    size_t part = mix->length / EXCERPTS, count = SD_MIN(part / excerpt, CANDIDATES);
    for (size_t k = 0; k < EXCERPTS; k++) {
        candidate candidates[CANDIDATES];
        for (size_t i = 0; i < count; i++) {
            size_t start = k * part + i * excerpt;
            sd_signal piece = sd_signal_part(mix, start, excerpt);
            candidates[i] = (candidate){sd_signal_power(&piece), start};
        }
        qsort(candidates, count, sizeof *candidates, louder_first);
        size_t pick = count / 3;
        while (pick > 0 && candidates[pick].power == 0)
            pick--;
        for (int c = 0; c < mix->channels; c++)
            memcpy(sample->channel[c] + k * excerpt, mix->channel[c] + candidates[pick].start,
                   excerpt * sizeof(float));
    }
}

static stemd_status sample_classes(sd_job *job, sd_network *network, const sd_signal *mix)
{
    SD_TRY(sd_network_init(network, job, job->rate));
    size_t excerpt = (size_t)job->rate * EXCERPT_MS / 1000;
    bool whole = mix->length <= EXCERPTS * excerpt;
    sd_signal sample =
        whole ? *mix : sd_signal_alloc(&network->arena, mix->channels, EXCERPTS * excerpt);
    sd_hearing hearing = sd_hearing_alloc(network, sample.length, &network->arena);
    if (network->arena.failed)
        return sd_out_of_memory(job->error);
    if (!whole)
        cut_excerpts(mix, excerpt, &sample);
    SD_TRY(sd_network_listen(network, job, &sample, &hearing, 0.02));
    sd_hearing_shares(network, &hearing, job->class_shares);
    job->has_class_shares = true;
    return STEMD_OK;
}

stemd_status sd_guide_sample(sd_job *job, const sd_signal *mix, double *shares)
{
    sd_network network = {0};
    stemd_status status = job->has_class_shares ? STEMD_OK : sample_classes(job, &network, mix);
    sd_network_free(&network);
    memcpy(shares, job->class_shares, sizeof job->class_shares);
    return status;
}

unsigned sd_loudest_classes(const sd_model *model, const double *shares, int count)
{
    unsigned classes = 0;
    for (int k = 0; k < model->info.stem_count; k++) {
        int louder = 0;
        for (int other = 0; other < model->info.stem_count; other++)
            louder += shares[other] > shares[k] || (shares[other] == shares[k] && other < k);
        classes |= (unsigned)(louder < count) << k;
    }
    return classes;
}

double sd_share_of(const double *shares, unsigned classes)
{
    double share = 0;
    for (; classes; classes &= classes - 1)
        share += shares[__builtin_ctz(classes)];
    return share;
}

static stemd_status plan_stems(sd_job *job, const sd_signal *mix, int outputs, sd_stem_plan *plan)
{
    const sd_model *model = job->model;
    const char *named = stemd_options_text(job->options, STEMD_OPT_STEMS);
    if (named)
        return sd_stem_plan_parse(model, named, plan, job->error);
    const stemd_option_value *asked = &job->options->values[STEMD_OPT_SOURCES];
    int all = model->info.stem_count, count = asked->set ? (int)asked->number
                                              : outputs  ? SD_MIN(outputs, all)
                                                         : all;
    if (count > all)
        return stemd_fail(job->error, STEMD_ERR_UNSUITABLE,
                          "model %s knows only %d kinds of source, not %d; for talkers or several "
                          "of one kind, record with a microphone each and use method=ilrma",
                          model->info.name, all, count);
    double shares[STEMD_MAX_SOURCES] = {0};
    if (count < all && outputs)
        SD_TRY(sd_guide_sample(job, mix, shares));
    sd_stem_plan_of_classes(model, sd_loudest_classes(model, shares, count), plan);
    /* Masks can split anything, so the last unnamed source takes the classes that are left. */
    if (!outputs && count > 1) {
        plan->classes[count - 1] |= plan->unclaimed;
        plan->unclaimed = 0;
    }
    return STEMD_OK;
}

static void add_stems(sd_job *job, const sd_stem_plan *plan)
{
    /* Tracks must follow the microphones, which only the engine's ordering or the user can see to.
     */
    const stemd_option_value *values = job->options->values;
    bool tracks = sd_job_gives_tracks(job, plan->count);
    if (values[STEMD_OPT_SOURCES].set || (tracks && !values[STEMD_OPT_STEMS].set)) {
        sd_job_add_unnamed_stems(job, plan->count);
        return;
    }
    char list[STEMD_MAX_SOURCES * (STEMD_NAME_SIZE + 1)];
    for (int n = 0, length = 0; n < plan->count; n++) {
        sd_job_add_stem(job, plan->names[n]);
        length += snprintf(list + length, sizeof list - length, n ? ",%s" : "%s", plan->names[n]);
    }
    sd_job_text(job, STEMD_OPT_STEMS, list);
}

/* A network tells kinds of source apart, so it cannot give unnamed sources that are all alike. */
static stemd_status warn_of_one_kind(sd_job *job, const sd_signal *mix)
{
    double shares[STEMD_MAX_SOURCES];
    if (job->stem_count < 2)
        return STEMD_OK;
    SD_TRY(sd_guide_sample(job, mix, shares));
    unsigned loudest = sd_loudest_classes(job->model, shares, 1);
    if (sd_share_of(shares, loudest) >= SD_ONE_KIND)
        sd_warn(&job->result->warnings, "unsuitable_method",
                "the recording is nearly all %s, and %s cannot tell sources of one kind apart; "
                "method=ilrma can, given a microphone for each",
                job->model->info.stems[__builtin_ctz(loudest)], job->result->method);
    return STEMD_OK;
}

static void follow_talkers(sd_guide *guide, sd_job *job, int outputs)
{
    guide->follows_loudest = true;
    guide->sources = (int)sd_job_number(job, STEMD_OPT_SOURCES, outputs);
    for (int n = 0; n < guide->sources; n++)
        guide->classes[n] = sd_model_class(job->model, "talker");
    sd_job_add_unnamed_stems(job, guide->sources);
    job->leaves_a_rest = guide->sources < outputs;
}

stemd_status sd_guide_start(sd_guide *guide, sd_job *job, const sd_signal *mix, int rate,
                            int outputs)
{
    sd_stem_plan plan = {0};
    SD_TRY(sd_network_init(&guide->network, job, rate));
    if (sd_model_class(job->model, "talker") && outputs &&
        !job->options->values[STEMD_OPT_STEMS].set) {
        follow_talkers(guide, job, outputs);
        return STEMD_OK;
    }
    SD_TRY(plan_stems(job, mix, outputs, &plan));
    add_stems(job, &plan);
    if (job->unnamed || (outputs && !job->options->values[STEMD_OPT_STEMS].set))
        SD_TRY(warn_of_one_kind(job, mix));
    memcpy(guide->classes, plan.classes, sizeof plan.classes);
    guide->sources = plan.count;
    job->leaves_a_rest = outputs ? plan.count < outputs : plan.unclaimed != 0;

    bool rest_is_a_source = plan.unclaimed && job->leaves_a_rest;
    if (rest_is_a_source && outputs && plan.count > 1) {
        /* An output for sources that are not there would take bands from those that are. */
        double shares[STEMD_MAX_SOURCES];
        SD_TRY(sd_guide_sample(job, mix, shares));
        rest_is_a_source = sd_share_of(shares, plan.unclaimed) > 0.15;
    }
    if (rest_is_a_source)
        guide->classes[guide->sources++] = plan.unclaimed;
    /* The network mistakes one instrument for another far more often than for a voice. */
    for (int n = 0; !rest_is_a_source && !job->paper && n < plan.count; n++)
        if (guide->classes[n] != sd_model_class(job->model, "vocals"))
            guide->classes[n] |= plan.unclaimed;
    return STEMD_OK;
}

/* Equation 13 as it stands: magnitudes in, magnitudes out, with no resynthesis between. */
static stemd_status refresh_directly(const sd_guide *guide, sd_job *job,
                                     const sd_spectrogram *spectra, sd_hearing *hearing,
                                     sd_variances *variances, double share)
{
    const sd_model *model = guide->network.model;
    size_t bins = model->bands, classes = model->info.stem_count;
    for (int n = 0; n < guide->sources; n++) {
        sd_variances_set(variances, n, spectra, SD_MIN(n, spectra->channels - 1), 1);
        for (size_t bin = 0; bin < bins; bin++)
            for (size_t j = 0; j < variances->frames; j++)
                hearing->power[j * bins + bin] = sd_variances_row(variances, n, bin)[j];
        SD_TRY(sd_network_run(&guide->network, job, hearing, share / guide->sources));
        for (size_t bin = 0; bin < bins; bin++)
            for (size_t j = 0; j < variances->frames; j++) {
                float variance = 0;
                for (unsigned rest = guide->classes[n]; rest; rest &= rest - 1) {
                    float scale = hearing->masks[(j * classes + __builtin_ctz(rest)) * bins + bin];
                    variance += scale * scale;
                }
                sd_variances_row(variances, n, bin)[j] = variance;
            }
    }
    return STEMD_OK;
}

static stemd_status refresh_through_audio(const sd_guide *guide, sd_job *job, const sd_stft *stft,
                                          const sd_signal *heard, sd_variances *variances,
                                          double share, sd_arena *arena)
{
    const sd_network *network = &guide->network;
    int count = heard->channels;
    sd_hearing hearings[STEMD_MAX_SOURCES];
    for (int k = 0; k < count; k++)
        hearings[k] = sd_hearing_alloc(network, heard->length, arena);
    sd_signal estimate = sd_signal_alloc(arena, 1, heard->length);
    sd_spectrogram spectrum = sd_spectrogram_alloc(arena, variances->bins, variances->frames, 1);
    if (arena->failed)
        return sd_out_of_memory(job->error);
    for (int k = 0; k < count; k++) {
        sd_signal one = sd_signal_channel(heard, k);
        SD_TRY(sd_network_listen(network, job, &one, &hearings[k], share / count));
    }
    for (int n = 0; n < guide->sources; n++) {
        sd_selection parts[STEMD_MAX_SOURCES];
        for (int k = 0; k < count; k++)
            parts[k] = (sd_selection){&hearings[k], heard->channel[k], guide->classes[n]};
        bool own_only = (job->paper || guide->follows_loudest) && count > 1;
        sd_network_extract(network, parts + (own_only ? n : 0), own_only ? 1 : count,
                           estimate.channel[0], heard->length);
        sd_stft_forward(stft, &estimate, &spectrum);
        sd_variances_set(variances, n, &spectrum, 0, 1);
    }
    return STEMD_OK;
}

stemd_status sd_guide_refresh(const sd_guide *guide, sd_job *job, const sd_stft *stft,
                              const sd_spectrogram *estimates, size_t length,
                              sd_variances *variances, double share)
{
    const sd_network *network = &guide->network;
    sd_arena arena = {0};
    stemd_status status;
    if (network->model->architecture == SD_PAPER_MLP && stft->size == network->stft->size &&
        stft->hop == network->stft->hop && stft->bins == network->model->bands) {
        sd_hearing hearing = sd_hearing_alloc(network, length, &arena);
        status = arena.failed ? sd_out_of_memory(job->error)
                              : refresh_directly(guide, job, estimates, &hearing, variances, share);
    } else {
        sd_signal heard =
            sd_signal_alloc(&arena, SD_MIN(estimates->channels, guide->sources), length);
        if (!arena.failed)
            sd_stft_inverse(stft, estimates, &heard);
        status = refresh_through_audio(guide, job, stft, &heard, variances, share, &arena);
    }
    sd_arena_free(&arena);
    (job->paper ? sd_variances_clamp : sd_variances_raise)(variances, guide->floor);
    return status;
}
