/* A plan in the making, and the steps that make it. */
#ifndef SD_PLANNER_H
#define SD_PLANNER_H

#include "core/plan/plan.h"
#include "core/plan/stems.h"

/* Under so many seconds, there is too little to learn a room from. */
#define SD_SHORT_FOR_A_ROOM 3.0

/* In the order that stemd_method_describe gives them. */
typedef enum {
    SD_AUTO,
    SD_IDLMA,
    SD_DUONG,
    SD_WIENER,
    SD_AUXIVA,
    SD_ILRMA,
    SD_MNMF,
    SD_FASTMNMF,
    SD_IMM,
    SD_CACGMM,
    SD_NETWORK,
    SD_METHOD_COUNT
} sd_method;

/* SD_METHOD_COUNT if the options name none. */
sd_method sd_method_asked(const stemd_options *options);
bool sd_method_takes(sd_method method, stemd_option option);

static inline bool sd_learns_room(sd_method method)
{
    return method != SD_WIENER && method != SD_NETWORK && method != SD_IMM;
}

typedef struct {
    const sd_request *request;
    const stemd_option_value *asked; /* the user's options */
    const sd_scene *scene;
    sd_plan *plan;
    stemd_error *error;
    sd_method method;
    const sd_model *model;
    bool paper;  /* preset=paper */
    int talkers; /* that were counted, if the count is to be followed; otherwise 0 */
} sd_planner;

/* These give the user's value, else `fallback`, and note it among the options used. */
double sd_settle_number(const sd_planner *planner, stemd_option option, double fallback);
const char *sd_settle_text(const sd_planner *planner, stemd_option option, const char *fallback);
/* The STFT at `rate` that `window`, `window_ms` and `hop_ms` ask for. The defaults are `window`, a
 * quick FFT size near `window_ms`, and `overlap` hops to a window. */
sd_stft_shape sd_settle_stft(const sd_planner *planner, int rate, sd_window window,
                             double window_ms, int overlap);

/* The user's value, else `fallback`, without noting it. */
static inline double sd_asked_or(const stemd_option_value *asked, stemd_option option,
                                 double fallback)
{
    return asked[option].set ? asked[option].number : fallback;
}

/* The steps, in order. The first is only for method=auto. */
stemd_status sd_choose_method(sd_planner *planner);
stemd_status sd_plan_outputs(const sd_planner *planner);
stemd_status sd_plan_chain(const sd_planner *planner);

void sd_name_source(stemd_stem *stem, int index);
/* `tracks` has a bit for each that has no source of its own; it may have none. */
void sd_warn_of_mixes(stemd_warnings *warnings, uint32_t tracks);
stemd_status sd_check_bypass(const sd_request *request, int tracks, stemd_error *error);

void sd_plan_imm(const sd_planner *planner);
/* What method=imm refuses before it hears anything: other stems, and an empty pitch range. */
stemd_status sd_check_imm_options(const stemd_options *options, stemd_error *error);

#endif
