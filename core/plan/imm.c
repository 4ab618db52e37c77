/* The two presets of method=imm. docs/melody.md says how they differ. */
#include "core/plan/planner.h"

#include <string.h>

typedef struct {
    double min_f0, max_f0; /* Hz */
    int semitone_steps;
    sd_imm_settings settings;
} preset;

static const unsigned ONE_AT_A_TIME[] = {
    SD_IMM_PITCH_GAINS,     SD_IMM_FILTER_GAINS, SD_IMM_BACKING_GAINS, SD_IMM_FILTER_SHAPES,
    SD_IMM_BACKING_SPECTRA, SD_IMM_LEAD_PAN,     SD_IMM_BACKING_PAN,   0};
static const unsigned IN_PAIRS[] = {SD_IMM_PITCH_GAINS | SD_IMM_BACKING_GAINS,
                                    SD_IMM_FILTER_GAINS | SD_IMM_BACKING_SPECTRA,
                                    SD_IMM_FILTER_SHAPES | SD_IMM_BACKING_PAN, SD_IMM_LEAD_PAN, 0};

static const preset PAPER = {
    .min_f0 = 100,
    .max_f0 = 800,
    .semitone_steps = 20,
    .settings.knee_hz = INFINITY,
    .settings.design = {.reach = 10, .bumps = 30, .filters = 10, .bases = 40, .least = 1e-9F},
    .settings.round = {.steps = ONE_AT_A_TIME, .pan_exponent = 0.2F, .iterations = 30},
};

static const preset BEST = {
    .min_f0 = 80,
    .max_f0 = 1400,
    .semitone_steps = 5,
    .settings.knee_hz = 800,
    .settings.design = {.reach = 4, .bumps = 50, .filters = 12, .bases = 30, .least = 1e-4F},
    .settings.round = {.steps = IN_PAIRS, .pan_exponent = 1, .iterations = 16},
    .settings.uses_cues = true,
    .settings.start_offset = 1,
    /* The lead starts too loud, or the accompaniment's free spectra would learn its notes. */
    .settings.lead_start_gain = 4,
    .settings.unvoiced_hz = 3000,
    .settings.consonant_seconds = 0.15,
    .settings.silent_share = 0.12,
};

static const double PAPER_WINDOW_MS = 46.4, PAPER_HOP_MS = 5.8, BEST_WINDOW_MS = 76;

stemd_status sd_check_imm_options(const stemd_options *options, stemd_error *error)
{
    const stemd_option_value *stems = &options->values[STEMD_OPT_STEMS];
    const stemd_option_value *sources = &options->values[STEMD_OPT_SOURCES];
    if (sources->set && sources->number != 2)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "method imm always gives 2 sources, lead and accompaniment, not %s",
                          sources->text);
    char name[STEMD_NAME_SIZE];
    for (const char *list = stems->text; stems->set && sd_list_next(&list, name, sizeof name);)
        if (strcasecmp(name, "lead") != 0 && strcasecmp(name, "accompaniment") != 0)
            return stemd_fail(error, STEMD_ERR_OPTION,
                              "method imm gives the stems lead and accompaniment, not '%s'", name);
    const preset *chosen =
        strcmp(stemd_options_text(options, STEMD_OPT_PRESET), "paper") == 0 ? &PAPER : &BEST;
    double min_f0 = sd_asked_or(options->values, STEMD_OPT_MIN_F0, chosen->min_f0);
    double max_f0 = sd_asked_or(options->values, STEMD_OPT_MAX_F0, chosen->max_f0);
    if (max_f0 < min_f0 * exp2(1.0 / 12))
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "max_f0 (%g Hz) must be at least a semitone above min_f0 (%g Hz)", max_f0,
                          min_f0);
    return STEMD_OK;
}

/* A user's melody is obeyed even outside the pitch range, which then grows by about a semitone. */
static sd_imm_scale choose_scale(const sd_planner *planner, const preset *chosen)
{
    const double rounding = 0.01, margin = 0.05;
    double low = sd_settle_number(planner, STEMD_OPT_MIN_F0, chosen->min_f0);
    double high = sd_settle_number(planner, STEMD_OPT_MAX_F0, chosen->max_f0);
    const stemd_melody *melody = planner->request->runtime->melody;
    for (size_t i = 0; melody && i < melody->count; i++) {
        double hz = melody->points[i].hz;
        if (!sd_imm_is_playable(hz, planner->scene->rate))
            continue;
        low = hz < low * (1 - rounding) ? hz * (1 - margin) : low;
        high = hz > high * (1 + rounding) ? hz * (1 + margin) : high;
    }
    return sd_imm_scale_make(low, high, chosen->semitone_steps);
}

void sd_plan_imm(const sd_planner *planner)
{
    const preset *chosen = planner->paper ? &PAPER : &BEST;
    sd_imm_settings *imm = &planner->plan->imm;
    *imm = chosen->settings;
    int rate = imm->rate = planner->scene->rate;
    /* The paper's window is the least power of two that lasts as long as its own. */
    double paper_ms = 1000 * exp2(ceil(log2(PAPER_WINDOW_MS / 1000 * rate))) / rate;
    imm->stft = planner->paper ? sd_settle_stft(planner, rate, SD_WINDOW_SINE, paper_ms,
                                                (int)lround(paper_ms / PAPER_HOP_MS))
                               : sd_settle_stft(planner, rate, SD_WINDOW_HANN, BEST_WINDOW_MS, 4);
    imm->design.scale = choose_scale(planner, chosen);
    imm->design.bases = (int)sd_settle_number(planner, STEMD_OPT_BASES, imm->design.bases);
    int iterations = imm->round.iterations =
        (int)sd_settle_number(planner, STEMD_OPT_ITERATIONS, imm->round.iterations);
    /* The best preset's third round starts near its answer. */
    if (sd_settle_number(planner, STEMD_OPT_UNVOICED, true) != 0)
        imm->unvoiced_iterations = planner->paper ? iterations : (iterations + 3) / 4;
    imm->stereo =
        sd_settle_number(planner, STEMD_OPT_STEREO, true) != 0 && planner->scene->channels > 1;
    imm->smooth_filters = sd_settle_number(planner, STEMD_OPT_SMOOTH_FILTERS, true) != 0;
    imm->seed = (uint64_t)sd_settle_number(planner, STEMD_OPT_SEED, 0);
    imm->melody = planner->request->runtime->melody;
    if (planner->paper || imm->melody)
        imm->silent_share = 0;
}
