#include "core/methods/guided.h"

stemd_status sd_guided_start(sd_job *job, const sd_block *first, sd_room_method method, int outputs,
                             int best_refresh_every, double default_floor, void **state)
{
    SD_TRY(sd_job_load_model(job));
    SD_TRY(sd_room_start(job, first, method, state));
    sd_guided *self = *state;
    SD_TRY(sd_guide_start(&self->guide, job, &first->mix, self->room.bands.low_rate, outputs));
    self->room.sources = self->guide.sources;
    self->guide.floor = (float)sd_job_number(job, STEMD_OPT_FLOOR, default_floor);
    self->refresh_every =
        (int)sd_job_number(job, STEMD_OPT_REFRESH_EVERY, job->paper ? 10 : best_refresh_every);
    self->reference =
        (int)sd_job_number(job, STEMD_OPT_REFERENCE,
                           job->paper ? 1 : sd_loudest_channel(job->pool, &first->mix) + 1) -
        1;
    if (self->reference >= job->channels)
        return stemd_fail(job->error, STEMD_ERR_UNSUITABLE,
                          "reference is %d, but the recording has only %d channel%s",
                          self->reference + 1, job->channels, job->channels > 1 ? "s" : "");
    return STEMD_OK;
}

void sd_guided_stop(void *state)
{
    sd_network_free(&((sd_guided *)state)->guide.network);
    sd_room_stop(state);
}

stemd_status sd_guided_hear_mixture(sd_demixing *run, sd_variances *variances, double share)
{
    const sd_guided *self = (const sd_guided *)run->room;
    sd_spectrogram mixture = run->spare;
    mixture.channels = 1;
    sd_spectrogram_copy_channel(&run->demixer.x, self->reference, &mixture, 0);
    return sd_guide_refresh(&self->guide, run->job, self->room.stft, &mixture,
                            run->split.low.length, variances, share);
}
