#include "core/plan/groups.h"

#include "core/plan/planner.h"

/* A track's group must hold so many of its nearest, those that it is most coherent with. */
enum { NEAREST = 3 };
/* Under this coherence, which is bleed 30 dB down, a track is not worth a place in a group. */
static const double LEAST_COHERENCE = 1e-3;
/* A track is a mix of many if those beyond its nearest explain this share of it. In a group, the
 * sources outside would pass for its own. */
static const double MIX_OF_MANY = 0.6;

static const char FEWER[] = "choose up to 8 with the option channels, or give fewer files";
static_assert(STEMD_MAX_MICROPHONES == 8, "the message names it");

stemd_status sd_options_for_groups(const stemd_options *asked, int channels, stemd_options *options,
                                   stemd_error *error)
{
    static const struct {
        stemd_option option;
        const char *allowed;
    } rules[] = {{STEMD_OPT_METHOD, "ilrma,auto,auxiva"},
                 {STEMD_OPT_OUTPUT, "tracks,mono"},
                 {STEMD_OPT_PRESET, "best"},
                 {STEMD_OPT_STEMS, ""},
                 {STEMD_OPT_SOURCES, ""},
                 {STEMD_OPT_MODEL, ""}};
    *options = *asked;
    for (size_t i = 0; i < SD_COUNT(rules); i++) {
        const stemd_option_value *value = &asked->values[rules[i].option];
        if (value->set && sd_list_find(rules[i].allowed, value->text) < 0)
            return stemd_fail(error, STEMD_ERR_LIMIT,
                              "%d channels can only be rid of their bleed, track by track; for "
                              "%s=%.100s, %s",
                              channels, stemd_option_describe(rules[i].option)->name, value->text,
                              FEWER);
    }
    if (sd_method_asked(asked) == SD_AUTO)
        SD_TRY(stemd_options_set(options, "method", "ilrma", error));
    for (stemd_option option = 0; option < STEMD_OPTION_COUNT; option++)
        options->values[option].set &= sd_method_takes(sd_method_asked(options), option);
    return asked->values[STEMD_OPT_OUTPUT].set
               ? STEMD_OK
               : stemd_options_set(options, "output", "tracks", error);
}

static uint32_t nearest(const sd_affinity *affinity, int track, uint32_t among)
{
    const double *coherence = affinity->coherence[track];
    uint32_t found = 0;
    for (int i = 0; i < NEAREST; i++) {
        int next = track;
        for (int j = 0; j < affinity->tracks; j++)
            if ((among & ~found) >> j & 1 && coherence[j] > coherence[next])
                next = j;
        found |= (uint32_t)(coherence[next] > LEAST_COHERENCE) << next;
    }
    return found;
}

static double coherence_with(const sd_affinity *affinity, int track, uint32_t others)
{
    double sum = 0;
    for (; others; others &= others - 1)
        sum += affinity->coherence[track][__builtin_ctz(others)];
    return sum;
}

/* Returns -1 if there is none. */
static int widest_mix(const sd_affinity *affinity, uint32_t among)
{
    int widest = -1;
    double most = MIX_OF_MANY;
    for (int k = 0; k < affinity->tracks; k++) {
        double share = coherence_with(affinity, k, among & ~nearest(affinity, k, among));
        if (among >> k & 1 && share > most) {
            widest = k;
            most = share;
        }
    }
    return widest;
}

/* Takes on the track that brings the fewest others with it, for as long as there is room. */
static sd_group grow_group(const sd_affinity *affinity, const uint32_t *needs, uint32_t waiting)
{
    sd_group group = {};
    for (int next = __builtin_ctz(waiting); next >= 0;) {
        group.members |= needs[next];
        group.owned |= 1U << next;
        next = -1;
        double least = STEMD_MAX_MICROPHONES + 1;
        for (int k = 0; k < affinity->tracks; k++) {
            int size = __builtin_popcount(group.members | needs[k]);
            double cost = size - coherence_with(affinity, k, group.members) / STEMD_MAX_MICROPHONES;
            if ((waiting & ~group.owned) >> k & 1 && needs[k] & group.members &&
                size <= STEMD_MAX_MICROPHONES && cost < least) {
                next = k;
                least = cost;
            }
        }
    }
    return group;
}

stemd_status sd_plan_groups(const sd_affinity *affinity, sd_grouping *grouping, stemd_error *error)
{
    *grouping = (sd_grouping){};
    uint32_t alive = 0, waiting = 0, needs[STEMD_MAX_CHANNELS] = {};
    for (int k = 0; k < affinity->tracks; k++) {
        alive |= (uint32_t)(affinity->peaks[k] > 0) << k;
        grouping->roles[k] = affinity->peaks[k] > 0 ? SD_ROLE_UNRELATED : SD_ROLE_DEAD;
    }
    uint32_t own = alive;
    for (int k; (k = widest_mix(affinity, own)) >= 0; own &= ~(1U << k))
        grouping->roles[k] = SD_ROLE_MIX;
    if (2 * __builtin_popcount(own) < __builtin_popcount(alive))
        return stemd_fail(error, STEMD_ERR_UNSUITABLE,
                          "most of the %d channels hear the same sources, as an array's do; %s",
                          affinity->tracks, FEWER);
    for (int k = 0; k < affinity->tracks; k++) {
        uint32_t others = own >> k & 1 ? nearest(affinity, k, own) : 0;
        needs[k] = others | 1U << k;
        waiting |= (uint32_t)(others != 0) << k;
    }
    for (sd_group *group = grouping->groups; waiting; group++, grouping->count++) {
        *group = grow_group(affinity, needs, waiting);
        waiting &= ~group->owned;
    }
    return STEMD_OK;
}
