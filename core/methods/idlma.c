/* GGD-IDLMA (Makishima et al., 2019): a network for each source, and demixing by IP. */
#include "core/methods/guided.h"

typedef struct {
    sd_guided guided;
    double beta;
} idlma;

static stemd_status hear_outputs(sd_demixing *run, sd_variances *variances, double share)
{
    const sd_guided *self = (const sd_guided *)run->room;
    if (run->job->paper)
        sd_demixer_rescale(&run->demixer, self->reference); /* equation 12 */
    sd_demixer_outputs(&run->demixer, &run->spare);
    return sd_guide_refresh(&self->guide, run->job, self->room.stft, &run->spare,
                            run->split.low.length, variances, share);
}

static stemd_status separate(sd_demixing *run)
{
    const idlma *self = (const idlma *)run->room;
    sd_job *job = run->job;
    int iterations = run->room->iterations, refresh_every = self->guided.refresh_every;
    sd_variances variances =
        sd_variances_alloc(&run->demixer.x, run->room->sources, job->pool, &run->arena);
    if (run->arena.failed)
        return sd_out_of_memory(job->error);
    sd_given_model model = sd_given_model_of(&variances, self->beta);
    bool starts_blind = self->guided.guide.follows_loudest;
    if (starts_blind)
        SD_TRY(sd_run_blind_start(run, 0.05));
    else
        sd_demixing_prepare(run);
    for (int done = 0; done < iterations; done += refresh_every) {
        int count = SD_MIN(refresh_every, iterations - done);
        double share = (job->paper ? 0.85 : 0.5) * count / iterations;
        SD_TRY((done || starts_blind ? hear_outputs : sd_guided_hear_mixture)(run, &variances,
                                                                              0.8 * share));
        SD_TRY(sd_demixer_iterate(&run->demixer, &model.base, count, job, 0.2 * share));
        if (!job->paper)
            SD_TRY(sd_run_ordering(run, &variances));
    }
    return job->paper ? sd_finish_by_back_projection(run) : sd_finish_by_polishing(run, 0.3);
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    double beta = sd_job_number(job, STEMD_OPT_BETA, 1.94);
    double floor = !job->paper ? 0.001 : beta == 2 ? 0.1 : 0.35;
    SD_TRY(sd_guided_start(job, first, (sd_room_method){sizeof(idlma), 12, 0, true, separate},
                           SD_MAX(job->channels, 2), 6, floor, state));
    idlma *self = *state;
    self->beta = beta;
    /* The network tells a voice from one instrument so well that listening again gains nothing. */
    unsigned vocals = sd_model_class(job->model, "vocals");
    const sd_guide *guide = &self->guided.guide;
    if (!job->paper && guide->sources == 2 &&
        (guide->classes[0] == vocals || guide->classes[1] == vocals))
        self->guided.room.iterations = (int)sd_job_number(job, STEMD_OPT_ITERATIONS, 6);
    SD_TRY(sd_check_demixable(job, job->stem_count));
    if (job->survey.independent > 1 && !guide->follows_loudest && !sd_sounds_like_microphones(job))
        sd_warn(&job->result->warnings, "unsuitable_method",
                "this sounds like a studio mix, where demixing cannot split what is panned alike; "
                "use method=wiener");
    return STEMD_OK;
}

const sd_method sd_method_idlma = {
    {"idlma",
     "Demixing of microphones, steered by a network. Suits instruments and singers in a room."},
    start,
    sd_room_separate,
    sd_guided_stop,
};
