#include "core/scene/survey.h"

#include "core/kernels/kernels.h"
#include "core/scene/flaws.h"
#include "core/scene/interludes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_MOMENTS = 40, RAMPS_PER_PIECE = 128 };

static sd_shelf make_shelf(const sd_survey *survey, int places, sd_arena *arena)
{
    return (sd_shelf){
        .places = places,
        .audio = sd_signal_buffer(arena, survey->repaired.channels, places * survey->piece)};
}

void sd_survey_init(sd_survey *survey, int channels, int rate, bool digests, sd_arena *arena)
{
    size_t piece = PIECE_MOMENTS * sd_moment_length(rate);
    *survey = (sd_survey){.rate = rate,
                          .piece = piece,
                          .fewest_mutes = channels,
                          .repaired = sd_signal_buffer(arena, channels, piece)};
    survey->sample = make_shelf(survey, SD_SAMPLE_PIECES, arena);
    for (int c = 0; digests && c < channels; c++)
        survey->digests[c] = make_shelf(survey, SD_DIGEST_PIECES, arena);
}

/* Returns its place, or nullptr if it ranks too low. */
static sd_piece *offer(const sd_survey *survey, sd_shelf *shelf, sd_piece piece)
{
    sd_piece *lowest = shelf->pieces;
    for (sd_piece *other = lowest; other < shelf->pieces + shelf->places && lowest->number; other++)
        lowest = !other->number || other->rank < lowest->rank ? other : lowest;
    if (!shelf->places || (lowest->number && piece.rank <= lowest->rank))
        return nullptr;
    *lowest = piece;
    sd_signal place =
        sd_signal_part(&shelf->audio, (lowest - shelf->pieces) * survey->piece, piece.length);
    sd_signal_blend(nullptr, &place, 0, &survey->repaired, 1);
    return lowest;
}

/* The logarithm of the mean amplitude above the quietest moment's, so that neither a knock nor a
 * steady tone outweighs a sentence. */
static double log_activity(const float *samples, size_t length, size_t moment)
{
    double sum = 0, least = INFINITY, count = 0;
    for (size_t at = 0; at + 2 * moment <= length; at += 2 * moment, count++) {
        double amplitude = sqrt(sd_dot(samples + at, samples + at, 2 * moment));
        sum += amplitude;
        least = fmin(least, amplitude);
    }
    return log((count ? fmax(sum - count * least, 0) : 0) + 1e-15);
}

/* A channel stands out by its level, and again by its lead over the others: a jingle may be loud in
 * all. */
static void offer_to_digests(sd_survey *survey, sd_piece *piece)
{
    const double mute_penalty =
        10; /* as for 43 dB less: nothing can be learnt about a silent microphone */
    const sd_signal *audio = &survey->repaired;
    double levels[STEMD_MAX_MICROPHONES], sum = 0, on = 0;
    for (int c = 0; c < audio->channels; c++) {
        size_t start = 0, end;
        bool muted =
            sd_next_silence(audio->channel[c], audio->length, survey->rate, &start, &end) &&
            end - start > audio->length / 8;
        levels[c] = log_activity(audio->channel[c], audio->length, sd_moment_length(survey->rate));
        sum += muted ? 0 : levels[c];
        on += !muted;
    }
    piece->mutes = audio->channels - (int)on;
    survey->fewest_mutes = SD_MIN(survey->fewest_mutes, piece->mutes);
    sd_piece offered = *piece;
    for (int c = 0; c < audio->channels; c++) {
        offered.rank =
            3 * levels[c] - (on ? 2 * sum / on : 2 * levels[c]) - mute_penalty * piece->mutes;
        offer(survey, &survey->digests[c], offered);
    }
}

/* False when out of memory. */
static bool judge_panning(const sd_survey *survey, sd_piece *piece)
{
    float evidence[PIECE_MOMENTS] = {}, sum = 0;
    if (!sd_measure_panning(&survey->repaired, survey->rate, evidence))
        return false;
    for (int i = 0; i < PIECE_MOMENTS; i++)
        sum += evidence[i];
    piece->panned = sum > 0;
    return true;
}

/* Overwrites survey->repaired. */
static void measure_level(sd_survey *survey, const sd_signal *heard)
{
    float *mono = survey->repaired.channel[0];
    for (int c = 0; c < heard->channels; c++)
        sd_kernels()->blend(mono, c ? 1 : 0, heard->channel[c], 1 / (float)heard->channels,
                            heard->length);
    survey->sum += sd_sum(mono, heard->length);
    survey->squares += sd_dot(mono, mono, heard->length);
}

stemd_status sd_survey_add(sd_survey *survey, const sd_context *context, const sd_signal *part)
{
    sd_signal *audio = &survey->repaired;
    for (size_t start = 0; start < part->length; start += survey->piece) {
        sd_signal heard = sd_signal_part(part, start, SD_MIN(survey->piece, part->length - start));
        audio->length = heard.length;
        measure_level(survey, &heard);
        sd_signal_blend(nullptr, audio, 0, &heard, 1);
        sd_repair(nullptr, audio, survey->rate);
        sd_piece piece = {.number = ++survey->pieces,
                          .length = heard.length,
                          .steady = heard.length == survey->piece &&
                                    !sd_lively_channels(audio, survey->rate)};
        bool silent = sd_signal_power(nullptr, audio) < SD_SILENT_POWER;
        piece.steady |= silent;
        survey->lively_pieces += !piece.steady;
        piece.rank = sd_random_uniform(&survey->random, 0, 1) - piece.steady - silent;
        if (survey->digests->places)
            offer_to_digests(survey, &piece);
        sd_piece *kept = offer(survey, &survey->sample, piece);
        if (kept && audio->channels > 1 && !judge_panning(survey, kept))
            return sd_out_of_memory(context->error);
    }
    survey->length += (int64_t)part->length;
    return STEMD_OK;
}

/* Appends the pieces whose bits are in `wanted`, in the recording's order. Each fades where its
 * neighbour is left out. */
static void join(const sd_survey *survey, const sd_shelf *shelf, uint64_t wanted, sd_signal *out)
{
    for (int64_t previous = 0; wanted;) {
        const sd_piece *piece = &shelf->pieces[__builtin_ctzll(wanted)];
        for (int i = 0; i < shelf->places; i++)
            piece = wanted >> i & 1 && shelf->pieces[i].number < piece->number ? &shelf->pieces[i]
                                                                               : piece;
        size_t place = piece - shelf->pieces;
        size_t ramp = piece->number == previous + 1 && previous
                          ? 0
                          : SD_MIN(piece->length, out->length) / RAMPS_PER_PIECE;
        ramp = SD_MIN(ramp, survey->piece / RAMPS_PER_PIECE);
        for (int c = 0; c < out->channels; c++) {
            float *seam = out->channel[c] + out->length;
            memcpy(seam, shelf->audio.channel[c] + place * survey->piece,
                   piece->length * sizeof *seam);
            for (size_t t = 0; t < ramp; t++) {
                seam[t] *= (float)t / (float)ramp;
                *(seam - 1 - t) *= (float)t / (float)ramp;
            }
        }
        out->length += piece->length;
        previous = piece->number;
        wanted &= ~(1ULL << place);
    }
}

/* A piece between two panned ones is music too, whatever it measured. */
static bool near_panned(const sd_shelf *shelf, const sd_piece *piece)
{
    int votes = 2 * piece->panned;
    for (const sd_piece *other = shelf->pieces; other < shelf->pieces + shelf->places; other++)
        votes += other->number && other->panned && llabs(other->number - piece->number) == 1;
    return votes > 1;
}

sd_signal sd_survey_sample(const sd_survey *survey, bool with_panned, sd_arena *arena)
{
    const sd_shelf *shelf = &survey->sample;
    uint64_t all = 0, lively = 0;
    for (int i = 0; i < shelf->places; i++) {
        const sd_piece *piece = &shelf->pieces[i];
        all |= (uint64_t)(piece->number && (with_panned || !near_panned(shelf, piece))) << i;
        lively |= (uint64_t)!piece->steady << i;
    }
    sd_signal sample = sd_signal_buffer(arena, shelf->audio.channels, shelf->audio.length);
    sample.length = 0;
    if (!arena->failed)
        join(survey, shelf, __builtin_popcountll(all & lively) > 1 ? all & lively : all, &sample);
    return sample;
}

static bool holds(const sd_shelf *shelves, int count, int64_t number)
{
    for (const sd_shelf *shelf = shelves; shelf < shelves + count; shelf++)
        for (int i = 0; i < shelf->places; i++)
            if (shelf->pieces[i].number == number)
                return true;
    return false;
}

/* Half the random sample comes too, since a track may stand out most where it plays a jingle. */
sd_signal sd_survey_digest(const sd_survey *survey, sd_arena *arena)
{
    int channels = survey->repaired.channels;
    sd_signal digest = sd_signal_buffer(arena, channels,
                                        channels * survey->digests->audio.length +
                                            survey->sample.audio.length / 2);
    digest.length = 0;
    for (int c = 0; !arena->failed && c <= channels; c++) {
        const sd_shelf *shelf = c < channels ? &survey->digests[c] : &survey->sample;
        uint64_t wanted = 0;
        for (int i = 0; i < shelf->places; i += c < channels ? 1 : 2) {
            const sd_piece *piece = &shelf->pieces[i];
            wanted |= (uint64_t)(piece->number && !holds(survey->digests, c, piece->number) &&
                                 (c < channels ||
                                  (!piece->steady && piece->mutes == survey->fewest_mutes)))
                      << i;
        }
        join(survey, shelf, wanted, &digest);
    }
    return digest;
}
