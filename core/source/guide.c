#include "core/source/guide.h"

#include "core/source/class_shares.h"

#include <stdio.h>
#include <string.h>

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
        SD_TRY(sd_class_shares(job, mix, shares));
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
    SD_TRY(sd_class_shares(job, mix, shares));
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
        SD_TRY(sd_class_shares(job, mix, shares));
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
