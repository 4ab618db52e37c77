/* Chooses a method from what the network hears and from how the channels relate. */
#include "core/methods/method.h"
#include "core/source/class_shares.h"
#include "core/source/network.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const sd_method *method;
    void *state;
} choice;

static const sd_method *because(sd_job *job, const sd_method *method, const char *heard,
                                const char *why)
{
    snprintf(job->result->reason, sizeof job->result->reason, "%s %s", heard, why);
    return method;
}

static const sd_method *choose_for_one_kind(sd_job *job, const char *heard)
{
    if (job->survey.independent < 2)
        return because(job, &sd_method_wiener, heard,
                       "on what is in effect one channel, where only a network can separate.");
    if (sd_asked_or(job->options, STEMD_OPT_SOURCES, 0) > job->survey.independent)
        return because(job, &sd_method_fastmnmf, heard,
                       "with fewer microphones than sources, which rules out demixing.");
    return because(job, &sd_method_ilrma, heard,
                   "on several microphones, so they are told apart by where they are.");
}

/* Whether the recording holds no more sources than microphones, and each stem is one of them. */
static bool fits_the_microphones(const sd_job *job, const double *shares, const sd_stem_plan *named)
{
    int microphones = job->survey.independent;
    const stemd_option_value *asked = &job->options->values[STEMD_OPT_SOURCES];
    if (!named->count && asked->set)
        return asked->number <= microphones;
    /* The network often hears part of one instrument as another, so this is lenient. */
    bool few = sd_share_of(shares, sd_loudest_classes(job->model, shares, microphones)) > 0.75;
    bool all_named = named->count == microphones && named->unclaimed &&
                     sd_share_of(shares, named->unclaimed) < 0.6;
    return named->count <= microphones && (few || all_named);
}

static const sd_method *choose_for_music(sd_job *job, const double *shares,
                                         const sd_stem_plan *named)
{
    static const char heard[] = "It sounds like music";
    if (job->survey.independent < 2)
        return because(job, &sd_method_wiener, heard,
                       "on what is in effect one channel, where only a network can separate.");
    if (!sd_sounds_like_microphones(job))
        return because(job, &sd_method_wiener, heard,
                       "mixed in a studio, where demixing cannot split what is panned alike.");
    if (!fits_the_microphones(job, shares, named))
        return because(job, &sd_method_duong, heard,
                       "in a room, with more sources than microphones, which rules out demixing.");
    return because(
        job, &sd_method_idlma, heard,
        "in a room, with a microphone for each source, which demixing separates most cleanly.");
}

/* The speech model measures better than NMF on an array of three microphones or more, but no better
 * on two, or on close microphones. */
static stemd_status choose_for_talkers(sd_job *job, const sd_method **method)
{
    *method = choose_for_one_kind(job, "It sounds like talkers");
    bool array = job->channels > 2 && !sd_has_close_microphones(&job->survey);
    if (*method != &sd_method_ilrma || !array || job->paper ||
        job->options->values[STEMD_OPT_MODEL].set)
        return STEMD_OK;
    *method = &sd_method_idlma;
    sd_model_destroy(job->model);
    job->model = NULL;
    return sd_model_find("speech", job->runtime, &job->model, job->error);
}

static stemd_status choose(sd_job *job, const sd_block *first, const sd_method **method)
{
    double shares[STEMD_MAX_SOURCES];
    sd_stem_plan named = {0};
    const char *stems = stemd_options_text(job->options, STEMD_OPT_STEMS);
    SD_TRY(sd_job_load_model(job));
    if (job->one_file_per_channel && !stems && !job->options->values[STEMD_OPT_MODEL].set &&
        job->survey.independent > 1) {
        *method = choose_for_one_kind(job, "There is a file for each of the sources");
        return STEMD_OK;
    }
    if (sd_model_class(job->model, "talker") && !stems) {
        *method =
            because(job, &sd_method_idlma, "The model follows talkers,", "which serves demixing.");
        return STEMD_OK;
    }
    SD_TRY(sd_class_shares(job, &first->mix, shares));
    if (stems)
        SD_TRY(sd_stem_plan_parse(job->model, stems, &named, job->error));
    unsigned loudest = sd_loudest_classes(job->model, shares, 1);
    if (!stems && sd_share_of(shares, loudest) >= SD_ONE_KIND &&
        loudest == sd_model_class(job->model, "vocals"))
        return choose_for_talkers(job, method);
    if (!stems && sd_sounds_like_microphones(job) &&
        (sd_share_of(shares, loudest) >= SD_ONE_KIND ||
         sd_asked_or(job->options, STEMD_OPT_SOURCES, job->channels) > job->model->info.stem_count))
        *method = because(
            job, &sd_method_fastmnmf, "It sounds like instruments in a room",
            "that the network cannot tell apart, so they are told apart by where they are.");
    else
        *method = choose_for_music(job, shares, &named);
    return STEMD_OK;
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    choice *chosen = sd_arena_alloc(&job->arena, 1, sizeof *chosen);
    if (!chosen)
        return sd_out_of_memory(job->error);
    SD_TRY(choose(job, first, &chosen->method));
    *state = chosen;
    const char *name = job->result->method = chosen->method->info.name;
    stemd_options *used = &job->result->options;
    snprintf(used->values[STEMD_OPT_METHOD].text, sizeof used->values->text, "%s", name);
    /* The options used must repeat the job, so they cannot hold one that the method refuses. */
    if (sd_list_find(stemd_option_describe(STEMD_OPT_MODEL)->methods, name) < 0)
        used->values[STEMD_OPT_MODEL].set = false;
    return chosen->method->start(job, first, &chosen->state);
}

static stemd_status separate(sd_job *job, void *state, const sd_block *block, sd_signal *images)
{
    const choice *chosen = state;
    return chosen->method->separate(job, chosen->state, block, images);
}

static void stop(void *state)
{
    const choice *chosen = state;
    if (chosen->state)
        chosen->method->stop(chosen->state);
}

const sd_method sd_method_auto = {
    {"auto", "Listens to the recording and picks the method that suits it."},
    start,
    separate,
    stop,
};
