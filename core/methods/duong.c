/* Duong+DNN (Nugraha et al., 2016): a network and a full-rank covariance for each source. */
#include "core/methods/guided.h"
#include "core/spatial/full_rank.h"

static stemd_status hear_images(sd_demixing *run, sd_full_rank *model, sd_spectrogram *estimates,
                                double share)
{
    const sd_guided *self = (const sd_guided *)run->room;
    for (int n = 0; n < self->room.sources; n++) {
        SD_TRY(sd_job_advance(run->job, "covariances", 0));
        sd_full_rank_image(model, n, &run->spare);
        sd_spectrogram_copy_channel(&run->spare, self->reference, estimates, n);
    }
    sd_full_rank_normalise(model);
    return sd_guide_refresh(&self->guide, run->job, self->room.stft, estimates,
                            run->split.low.length, &model->variances, share);
}

static stemd_status separate(sd_demixing *run)
{
    const sd_guided *self = (const sd_guided *)run->room;
    const sd_spectrogram *x = &run->demixer.x;
    int iterations = self->room.iterations;
    sd_full_rank model;
    sd_full_rank_init(&model, &run->demixer, self->room.sources, &run->arena);
    sd_spectrogram estimates =
        sd_spectrogram_alloc(&run->arena, x->bins, x->frames, self->room.sources);
    if (run->arena.failed)
        return sd_out_of_memory(run->job->error);
    for (int done = 0; done < iterations; done += self->refresh_every) {
        int count = SD_MIN(self->refresh_every, iterations - done);
        double share = 0.4 * count / iterations;
        SD_TRY(done ? hear_images(run, &model, &estimates, share)
                    : sd_guided_hear_mixture(run, &model.variances, share));
        SD_TRY(sd_full_rank_iterate(&model, NULL, count, run->job, share));
    }
    return sd_finish_with(run, sd_full_rank_image, &model);
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    bool room = sd_sounds_like_microphones(job);
    sd_room_method method = {sizeof(sd_guided), room ? 20 : 3, room ? 512 : 93,
                             .separate = separate};
    return sd_guided_start(job, first, method, 0, 10, job->paper ? 0.1 : 0.03, state);
}

const sd_method sd_method_duong = {
    {"duong",
     "A network and a multichannel Wiener filter. Suits more instruments than microphones."},
    start,
    sd_room_separate,
    sd_guided_stop,
};
