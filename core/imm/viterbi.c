#include "core/imm/viterbi.h"

#include "core/imm/imm_kernels.h"

#include <math.h>
#include <stdlib.h>

static float move_cost(const sd_imm_moves *moves, int from, int to)
{
    return moves->costs[SD_MIN(abs(from - to), moves->reach)];
}

/* Each row of scores becomes the best path's score on leaving that state, so the way back can be
 * found again from them and needs no table. */
static void trace_back(const float *scores, size_t frames, int states, const sd_imm_moves *moves,
                       int *path)
{
    for (size_t n = frames; n-- > 0;) {
        float best = -INFINITY;
        path[n] = 0;
        for (int u = 0; u < states; u++) {
            float score =
                scores[n * states + u] - (n + 1 < frames ? move_cost(moves, u, path[n + 1]) : 0);
            if (score > best) {
                best = score;
                path[n] = u;
            }
        }
    }
}

bool sd_imm_viterbi(float *scores, size_t frames, int states, const sd_imm_moves *moves, int *path)
{
    size_t padded = sd_padded(states), guarded = padded + 2 * (size_t)moves->reach;
    float *memory = calloc(2 * padded + guarded, sizeof *memory);
    if (!memory)
        return false;
    float *log_sums = memory, *arriving = memory + padded, *leaving = arriving + padded;
    for (size_t i = 0; i < guarded; i++)
        leaving[i] = -INFINITY;
    leaving += moves->reach;
    for (int u = 0; moves->normalise && u < states; u++) {
        for (int v = 0; v < states; v++)
            log_sums[u] += expf(-move_cost(moves, u, v));
        log_sums[u] = logf(log_sums[u]);
    }
    for (size_t n = 0; n < frames; n++) {
        float *row = scores + n * states, best = -INFINITY;
        for (int u = 0; u < states; u++) {
            row[u] += arriving[u] - (n + 1 < frames ? log_sums[u] : 0);
            best = SD_MAX(best, row[u]);
        }
        /* Keeping the best at zero keeps single precision enough for any length. */
        for (int u = 0; u < states; u++)
            leaving[u] = row[u] -= best;
        sd_imm_kernels()->best_move(leaving, moves->costs, moves->reach,
                                    -moves->costs[moves->reach], arriving, padded);
    }
    trace_back(scores, frames, states, moves, path);
    free(memory);
    return true;
}
