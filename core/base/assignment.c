#include "core/base/assignment.h"

/* best[set] is the greatest score of putting that set of items in the first slots. */
double sd_best_assignment(const sd_scores *scores, int count, int *item_of_slot)
{
    double best[1 << STEMD_MAX_IMAGES];
    unsigned char last_item[1 << STEMD_MAX_IMAGES];
    unsigned everything = (1U << count) - 1;
    best[0] = last_item[0] = 0;
    for (unsigned set = 1; set <= everything; set++) {
        int slot = __builtin_popcount(set) - 1;
        for (unsigned rest = set; rest; rest &= rest - 1) {
            int item = __builtin_ctz(rest);
            double total = best[set & ~(1U << item)] + scores->of[slot][item];
            if (rest == set || total >= best[set]) {
                best[set] = total;
                last_item[set] = (unsigned char)item;
            }
        }
    }
    for (unsigned set = everything; set; set &= ~(1U << last_item[set]))
        item_of_slot[__builtin_popcount(set) - 1] = last_item[set];
    return best[everything];
}
