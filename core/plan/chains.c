/* The chain of stages for each method and preset. Read a method's function from top to bottom to
 * see all that happens to a block; core/stages/chain.c carries it out. Iteration counts trade time
 * against the scores of docs/quality.md. docs/methods.md has the references. */
#include "core/plan/planner.h"

#include <math.h>

/* The GGD-IDLMA paper's experiment. */
enum { PAPER_ITERATIONS = 100, PAPER_BASES = 20, PAPER_REFRESH_EVERY = 10, PAPER_WINDOW_MS = 256 };
static const double PAPER_BETA = 1.94, PAPER_FLOOR = 0.35, PAPER_GAUSSIAN_FLOOR = 0.1;

/* Lengths for a block of up to `seconds`. A longer window cancels more of a room's echo, but leaves
 * fewer frames to learn from, and filters much over a tenth of the block fit its accidents rather
 * than the room. No polishing filter is a power of two, whose FFT would thrash the cache. */
static const struct lengths {
    double seconds, window_ms, crowded_window_ms /* for three sources or more */;
    double polish_seconds, refit_seconds;
} LENGTHS[] = {
    {.seconds = 3,
     .window_ms = 128,
     .crowded_window_ms = 128,
     .polish_seconds = 0,
     .refit_seconds = 0},
    {.seconds = 4,
     .window_ms = 256,
     .crowded_window_ms = 256,
     .polish_seconds = 0,
     .refit_seconds = 0},
    {.seconds = 7,
     .window_ms = 256,
     .crowded_window_ms = 256,
     .polish_seconds = 0.56,
     .refit_seconds = 0.5},
    {.seconds = 12,
     .window_ms = 256,
     .crowded_window_ms = 256,
     .polish_seconds = 1.12,
     .refit_seconds = 1},
    {.seconds = 25,
     .window_ms = 512,
     .crowded_window_ms = 512,
     .polish_seconds = 2,
     .refit_seconds = 1},
    {.seconds = INFINITY,
     .window_ms = 512,
     .crowded_window_ms = 1024,
     .polish_seconds = 2.24,
     .refit_seconds = 2},
};

typedef struct {
    const sd_planner *planner;
    sd_plan *plan;
    const struct lengths *lengths;
    int channels, rate; /* the rate of the band that is being worked on */
    bool best;
    bool close;         /* each source has its own microphone, so W = I is nearly the answer */
    sd_stft_shape stft; /* the demixer's */
} chain;

/* `work` is the stage's time, in iterations of AuxIVA. It only paces the progress reports. */
static sd_stage *add(chain *self, sd_stage_kind kind, double work)
{
    assert(self->plan->stage_count < SD_MAX_STAGES);
    sd_stage *stage = &self->plan->stages[self->plan->stage_count++];
    *stage = (sd_stage){.kind = kind, .share = work};
    return stage;
}

static sd_stage *iterate(chain *self, sd_stage_kind kind, int iterations, double work_each)
{
    sd_stage *stage = add(self, kind, iterations * work_each);
    stage->iterations = iterations;
    return stage;
}

static int settle(const chain *self, stemd_option option, int paper, int best)
{
    return (int)sd_settle_number(self->planner, option, self->best ? best : paper);
}

/* ---- Parts that methods share ---- */

static void take_low_band(chain *self)
{
    if (self->best)
        self->plan->split = sd_band_split_at(self->rate);
    if (self->plan->split.wide_size) {
        self->rate = self->plan->split.low_rate;
        add(self, SD_STAGE_LOW_BAND, 10);
    }
}

static void follow_with_high_band(chain *self)
{
    if (self->plan->split.wide_size)
        iterate(self, SD_STAGE_HIGH_BAND, 6, 4);
}

static sd_stage *transform(chain *self, double longest_ms)
{
    const sd_model *model = self->plan->model;
    double window_ms =
        self->plan->stems > 2 ? self->lengths->crowded_window_ms : self->lengths->window_ms;
    if (self->best)
        self->stft = sd_settle_stft(self->planner, self->rate, SD_WINDOW_HANN,
                                    fmin(window_ms, longest_ms), 4);
    else if (model && model->architecture == SD_PAPER_MLP)
        self->stft = sd_settle_stft(self->planner, self->rate, model->window, model->window_ms,
                                    (int)lround(model->window_ms / model->hop_ms));
    else
        self->stft =
            sd_settle_stft(self->planner, self->rate, SD_WINDOW_HAMMING, PAPER_WINDOW_MS, 2);
    self->plan->seed = (uint64_t)sd_settle_number(self->planner, STEMD_OPT_SEED, 0);
    sd_stage *stage = add(self, SD_STAGE_STFT, 5);
    stage->stft = self->stft;
    stage->principal_components = self->plan->sources < self->channels;
    stage->carries = self->best;
    return stage;
}

static void align_permutations(chain *self)
{
    if (self->best)
        add(self, SD_STAGE_PERMUTATION, 6)->close = self->close;
}

static void low_rank_demixing(chain *self, int iterations, size_t bases, sd_ggd ggd)
{
    sd_stage *stage = iterate(self, SD_STAGE_ILRMA, iterations, 2 + (double)bases / 7);
    stage->bases = bases;
    stage->ggd = ggd;
    align_permutations(self);
}

/* A length near `seconds` that transforms quickly, and is a multiple of 32. */
static size_t samples_near(const chain *self, double seconds)
{
    return 4 * sd_fft_fast_size((size_t)(seconds * self->rate / 4));
}

static sd_stft_shape stft_near(const chain *self, sd_window window, double seconds, size_t overlap)
{
    size_t size = samples_near(self, seconds);
    return (sd_stft_shape){.window = window, .size = size, .hop = size / overlap};
}

/* Clustering's window: long enough to hold most of a room's echo, short enough that few points hold
 * two sources. */
static const double CLUSTER_SECONDS = 0.128;

/* With close microphones W = I is near the answer. On an array, clustering by direction finds a
 * start that has no permutation problem. */
static void start_blind(chain *self)
{
    if (self->close) {
        iterate(self, SD_STAGE_AUXIVA, 4, 1);
        return;
    }
    iterate(self, SD_STAGE_CLUSTER_START, 6, 3)->stft =
        stft_near(self, SD_WINDOW_SINE, CLUSTER_SECONDS, 2);
}

/* From demixing matrices to images. */
static void polish_or_project_back(chain *self)
{
    const double longest_filter = 8.75; /* in windows: who asks for a short one has a dry room */
    const double short_seconds = 0.128; /* in which sources overlap least */
    /* Among many close microphones, later steps cost the most and fit the block's accidents. */
    const int array_steps = 16, steps_per_close_microphone = 5, most_source_steps = 56;
    /* The sources outside a group leave more than polishing could take away. */
    if (!self->best || !self->lengths->polish_seconds || self->planner->request->is_for_groups) {
        add(self, SD_STAGE_PROJECTION_BACK, 10);
        return;
    }
    int sources = self->plan->sources;
    int steps = self->close ? SD_MIN(steps_per_close_microphone * (sources - 1),
                                     most_source_steps / sources)
                            : array_steps;
    double window = (double)self->stft.size / self->rate;
    sd_stage *polish = iterate(self, SD_STAGE_POLISH, steps, 12);
    polish->carries = true;
    polish->stft =
        stft_near(self, SD_WINDOW_SINE,
                  fmin(self->channels > 2 ? short_seconds : 2 * short_seconds, window), 2);
    polish->taps = samples_near(self, fmin(self->lengths->polish_seconds, longest_filter * window));
    polish->refit = stft_near(self, SD_WINDOW_HANN,
                              fmin(self->lengths->refit_seconds, longest_filter * window), 4);
    if (sources >= self->channels)
        add(self, SD_STAGE_CONSISTENCY, 15)->stft =
            stft_near(self, SD_WINDOW_SINE, short_seconds, 2);
}

/* Each track is cancelled against the tracks that leak into it most. */
static void cancel_bleed(chain *self)
{
    /* Moving a few centimetres leaves nothing to follow above the last of these. */
    const double window_seconds = 0.064, fixed_hz = 8000, tracked_hz = 4000;
    const sd_plan *plan = self->plan;
    sd_canceller_settings *settings = &self->plan->canceller;
    settings->stft = stft_near(self, SD_WINDOW_HANN, window_seconds, 4);
    settings->fixed_bins = (size_t)(fixed_hz * window_seconds);
    settings->tracked_bins = (size_t)(tracked_hz * window_seconds);
    settings->references = SD_MIN(self->channels - 1, SD_MAX_REFERENCES);
    for (int k = 0; k < self->channels; k++) {
        const double *bleed = self->planner->scene->tracks.bleed[plan->inputs[k]];
        for (unsigned taken = 1U << k, r = 0; r < (unsigned)settings->references; r++) {
            int most = __builtin_ctz(~taken);
            for (int j = 0; j < self->channels; j++)
                if (!(taken >> j & 1) && bleed[plan->inputs[j]] > bleed[plan->inputs[most]])
                    most = j;
            settings->reference[k][r] = most;
            taken |= 1U << most;
        }
    }
    add(self, SD_STAGE_CANCELLER, 40);
}

static void fit_full_rank(chain *self)
{
    const double top_hz = 4000; /* above which a second estimate gains nothing */
    sd_stage *stage = iterate(self, SD_STAGE_FULL_RANK, 6, 15);
    stage->refresh_every = 2;
    stage->stft = stft_near(self, SD_WINDOW_HANN, CLUSTER_SECONDS, 4);
    stage->bins = SD_MIN((size_t)(top_hz * CLUSTER_SECONDS), stage->stft.size / 2);
}

/* Fixed filters cannot follow sources that move. So a model with a short window gives second
 * estimates, and the post-filter takes the best of both. Unnamed sources on an array never skip
 * that, since the post-filter also mends a band that a blind method has confused. */
static void refine(chain *self)
{
    /* Separation depths. From the first two the post-filter's own errors outweigh its gain; close
     * microphones start far deeper. Under the last a blind method gains under 7 dB. */
    const double still_db = 26, still_tracks_db = 50, poor_db = 14;
    const float still_tracks_change = 3e-5F; /* of the bleed: about what fixed filters leave then */
    sd_plan *plan = self->plan;
    self->rate = plan->layout.rate;
    add(self, SD_STAGE_IDENTITY, 2);
    if (!self->best || sd_image_count(plan) < 2)
        return;
    sd_stage *stillness = add(self, SD_STAGE_STILLNESS, 1);
    if (plan->close_tracks) {
        stillness->still_db = still_tracks_db;
        stillness->most_change = still_tracks_change;
        cancel_bleed(self);
    } else {
        stillness->still_db = plan->unnamed ? INFINITY : still_db;
        stillness->poor_db = plan->unnamed ? poor_db : 0;
        fit_full_rank(self);
    }
    add(self, SD_STAGE_POSTFILTER, 60)->close = plan->close_tracks;
    plan->postfilter = plan->close_tracks ? "postfilter_tracks" : "postfilter_array";
}

static sd_stage *steer_by_network(chain *self, sd_stage_kind kind, int best_iterations,
                                  int best_refresh_every, double floor)
{
    sd_network_model *network = &self->plan->network;
    network->sources = self->plan->sources;
    network->floor = (float)sd_settle_number(self->planner, STEMD_OPT_FLOOR, floor);
    network->floor_per_bin = self->best;
    network->own_estimate_only = !self->best;
    sd_stage *stage = iterate(
        self, kind, settle(self, STEMD_OPT_ITERATIONS, PAPER_ITERATIONS, best_iterations), 15);
    /* Demucs takes too long to hear more than the mixture. */
    stage->refresh_every =
        self->plan->model->architecture == SD_HTDEMUCS
            ? stage->iterations
            : settle(self, STEMD_OPT_REFRESH_EVERY, PAPER_REFRESH_EVERY, best_refresh_every);
    stage->reference =
        settle(self, STEMD_OPT_REFERENCE, 1, self->planner->scene->loudest_channel + 1) - 1;
    return stage;
}

/* ---- The methods ---- */

/* GGD-IDLMA (Makishima et al.): a network for each source, and iterative projection. */
static void idlma(chain *self)
{
    const double best_floor = 0.001; /* of each bin's mean variance */
    sd_plan *plan = self->plan;
    const unsigned *classes = plan->network.classes;
    double beta = sd_settle_number(self->planner, STEMD_OPT_BETA, PAPER_BETA);
    /* A talker model picks out whoever is loudest, so it cannot start from the mixture. */
    bool talkers = plan->unnamed && classes[0] == sd_talker_class(plan->model);
    /* The network tells a voice from one instrument so well that hearing it again gains nothing. */
    unsigned voice = sd_voice_class(plan->model);
    bool duo = plan->sources == 2 && (classes[0] == voice || classes[1] == voice);

    take_low_band(self);
    transform(self, INFINITY);
    if (talkers)
        start_blind(self);
    sd_stage *stage = steer_by_network(self, SD_STAGE_IDLMA, duo ? 10 : 12, duo ? 10 : 6,
                                       self->best  ? best_floor
                                       : beta == 2 ? PAPER_GAUSSIAN_FLOOR
                                                   : PAPER_FLOOR);
    stage->ggd = (sd_ggd){.beta = (float)beta, .domain = 2};
    stage->from_demixer = talkers;
    stage->as_published = !self->best;
    plan->network.own_estimate_only |= talkers;
    polish_or_project_back(self);
    follow_with_high_band(self);
    refine(self);
}

/* Duong+DNN (Nugraha et al.): a network and a full-rank spatial covariance for each source. */
static void duong(chain *self)
{
    const double best_floor = 0.03, room_window_ms = 512, studio_window_ms = 93;
    bool room = self->planner->scene->capture == SD_CAPTURE_MICROPHONES;
    transform(self, room ? room_window_ms : studio_window_ms)->principal_components = false;
    steer_by_network(self, SD_STAGE_DUONG, room ? 20 : 3, 10,
                     self->best ? best_floor : PAPER_GAUSSIAN_FLOOR);
}

/* DNN+WF (Uhlich et al.): a network's Wiener gains; for the best preset, with stereo panning. */
static void wiener(chain *self)
{
    const sd_model *model = self->plan->model;
    bool pans = self->best && self->channels == 2 && self->planner->scene->independent == 2 &&
                !sd_speech_class(model);
    sd_stage_kind kind = pans ? SD_STAGE_PANNING : SD_STAGE_NETWORK;
    iterate(self, kind, 6, 1);
    /* A major third higher, a song draws other mistakes from the network, which the mean evens out.
     */
    if (self->best && sd_voice_class(model) && model->architecture == SD_DUAL_PATH) {
        self->plan->transposed_rate = self->rate * 5 / 4;
        iterate(self, kind, 6, 0.8)->transposed = true;
    }
}

/* The model's own estimates. */
static void network(chain *self)
{
    sd_plan *plan = self->plan;
    const sd_demucs_shape *shape = &plan->model->demucs.shape;
    add(self, SD_STAGE_NETWORK, 1);
    if (plan->model->architecture != SD_HTDEMUCS)
        return;
    /* Its stems are to be Demucs' own. */
    plan->skew = 0;
    plan->keeps_silence = false;
    plan->segment_stride = shape->stride * self->rate / shape->rate;
    plan->segment_overlap = (shape->segment - shape->stride) * self->rate / shape->rate;
}

/* AuxIVA (Ono): a flat spectrum for each source, and iterative projection. */
static void auxiva(chain *self)
{
    transform(self, INFINITY);
    iterate(self, SD_STAGE_AUXIVA, settle(self, STEMD_OPT_ITERATIONS, PAPER_ITERATIONS, 30), 1);
    align_permutations(self);
    add(self, SD_STAGE_PROJECTION_BACK, 10);
}

/* ILRMA (Kitamura et al.): NMF for each source, and iterative projection. */
static void ilrma(chain *self)
{
    sd_ggd ggd = {.beta = (float)sd_settle_number(self->planner, STEMD_OPT_BETA, 2),
                  .domain = (float)sd_settle_number(self->planner, STEMD_OPT_DOMAIN, 2)};
    take_low_band(self);
    transform(self, INFINITY);
    if (self->best)
        start_blind(self);
    low_rank_demixing(self,
                      settle(self, STEMD_OPT_ITERATIONS, PAPER_ITERATIONS, self->close ? 4 : 15),
                      settle(self, STEMD_OPT_BASES, PAPER_BASES, 10), ggd);
    polish_or_project_back(self);
    follow_with_high_band(self);
    refine(self);
}

/* Multichannel NMF (Sawada et al.), with a full-rank spatial covariance for each source; and
 * FastMNMF2 (Sekiguchi et al.), with jointly diagonal ones. */
static void multichannel_nmf(chain *self, bool fast)
{
    const double mnmf_window_ms = 512, stereo_window_ms = 256;
    bool determined = self->plan->sources == self->channels;
    if (determined)
        take_low_band(self);
    transform(self, !fast                ? mnmf_window_ms
                    : self->channels > 2 ? INFINITY
                                         : stereo_window_ms)
        ->principal_components &= self->best;
    if (self->best)
        start_blind(self);
    sd_stage *stage = iterate(self, fast ? SD_STAGE_FASTMNMF : SD_STAGE_MNMF,
                              settle(self, STEMD_OPT_ITERATIONS, PAPER_ITERATIONS, fast ? 50 : 40),
                              fast ? 5 : 20);
    stage->bases = settle(self, STEMD_OPT_BASES, PAPER_BASES, 8);
    stage->from_demixer = self->best;
    /* With an output for each source W nearly demixes, and polishing it beats the Wiener filter. */
    stage->wiener_filter = !fast || !self->best || !determined;
    if (!stage->wiener_filter) {
        align_permutations(self);
        polish_or_project_back(self);
    }
    follow_with_high_band(self);
    if (fast)
        refine(self);
}

/* Spatial clustering (Ito et al.): a mask for each source, from the directions alone. */
static void cacgmm(chain *self)
{
    iterate(self, SD_STAGE_CACGMM, settle(self, STEMD_OPT_ITERATIONS, PAPER_ITERATIONS, 15), 5)
        ->stft =
        sd_settle_stft(self->planner, self->rate, SD_WINDOW_HANN, 1000 * CLUSTER_SECONDS, 4);
    refine(self);
}

/* ---- What every method's plan needs ---- */

static void set_up_network(const chain *self)
{
    const sd_scene *scene = self->planner->scene;
    sd_plan *plan = self->plan;
    bool full_band = plan->model->architecture == SD_HTDEMUCS;
    plan->network_settings = (sd_network_settings){
        .rate = full_band ? scene->rate : plan->split.low_rate, .exact = !self->best};
    plan->remainder = plan->sources - 1;
    for (int n = 0; n < plan->sources; n++)
        if (plan->network.classes[n] & sd_other_class(plan->model))
            plan->remainder = n;
    if (plan->shows_leftover)
        plan->remainder = plan->stems;
    /* The last term is Demucs' guard against silence. */
    plan->whole = (sd_whole){.mean = scene->mean, .deviation = scene->deviation + 1e-8};
}

static void guard_against_flaws(const chain *self)
{
    /* Of the filters for what is withheld. The post-filter does well enough above that band. */
    const double least_seconds = 0.25, top_hz = 8000;
    const sd_scene *scene = self->planner->scene;
    sd_plan *plan = self->plan;
    if (!self->best)
        return;
    plan->keeps_silence = true;
    plan->skew = plan->channels == scene->channels ? scene->skew : 0;
    plan->mends = plan->learns_room;
    plan->removes_hum = plan->unnamed;
    plan->steady_rule = plan->close_tracks ? SD_STEADY_BUT_ONE
                        : plan->unnamed    ? SD_STEADY
                                           : SD_STEADY_AND_FAINT;
    plan->skips_steady = scene->has_lively_parts;
    plan->extension = stft_near(self, SD_WINDOW_HANN,
                                fmax(fmin(self->lengths->refit_seconds, 1), least_seconds), 4);
    plan->extension_bins = (size_t)(top_hz * (double)plan->extension.size / self->rate) + 1;
    plan->has_interludes = scene->has_interludes && plan->channels > 1;
    if (!plan->close_tracks)
        plan->listener = self->planner->request->classifier.listener;
}

stemd_status sd_plan_chain(const sd_planner *planner)
{
    const sd_scene *scene = planner->scene;
    sd_plan *plan = planner->plan;
    if (sd_asked_or(planner->asked, STEMD_OPT_REFERENCE, 1) > scene->channels &&
        sd_method_takes(planner->method, STEMD_OPT_REFERENCE))
        return stemd_fail(planner->error, STEMD_ERR_UNSUITABLE,
                          "reference is %s, but the recording has only %d channel%s",
                          planner->asked[STEMD_OPT_REFERENCE].text, scene->channels,
                          scene->channels > 1 ? "s" : "");
    chain self = {.planner = planner,
                  .plan = plan,
                  .lengths = LENGTHS,
                  .channels = plan->channels,
                  .rate = scene->rate,
                  .best = !planner->paper,
                  .close = plan->close_tracks};
    double lively_seconds = (double)SD_MIN(scene->lively, scene->block) / scene->rate;
    while (lively_seconds >= self.lengths->seconds)
        self.lengths++;
    guard_against_flaws(&self);
    plan->split.low_rate = scene->rate;
    plan->start = planner->paper ? planner->request->runtime->start : nullptr;
    switch (planner->method) {
    case SD_IDLMA:
        idlma(&self);
        break;
    case SD_DUONG:
        duong(&self);
        break;
    case SD_WIENER:
        wiener(&self);
        break;
    case SD_NETWORK:
        network(&self);
        break;
    case SD_AUXIVA:
        auxiva(&self);
        break;
    case SD_ILRMA:
        ilrma(&self);
        break;
    case SD_CACGMM:
        cacgmm(&self);
        break;
    case SD_IMM:
        sd_plan_imm(planner);
        add(&self, SD_STAGE_IMM, 1);
        break;
    default:
        multichannel_nmf(&self, planner->method == SD_FASTMNMF);
    }
    if (plan->model)
        set_up_network(&self);
    if (plan->stages[plan->stage_count - 1].kind < SD_STAGE_IDENTITY)
        add(&self, SD_STAGE_IDENTITY, 0);
    if (plan->channels < 2 && plan->rest == SD_REST_TO_OWNER)
        plan->stage_count = 0; /* a lone source leaks into no track that has one */
    double work = 0;
    for (int i = 0; i < plan->stage_count; i++)
        work += plan->stages[i].share;
    for (int i = 0; i < plan->stage_count; i++)
        plan->stages[i].share /= work;
    return STEMD_OK;
}
