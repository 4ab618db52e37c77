/* Winograd's F(4, 3): four outputs of a three-tap convolution from six products, not twelve.
 *
 *     y = A ((G w) * (B x))
 *
 * The points are 1, 0, -1, 2, -1/2 and infinity, which magnify rounding less than the usual ones.
 * The first reaches every output unchanged, so it carries the bias. */
#ifndef SD_WINOGRAD_H
#define SD_WINOGRAD_H

enum { SD_WINOGRAD_TAPS = 3, SD_WINOGRAD_OUTPUTS = 4, SD_WINOGRAD_POINTS = 6 };

// clang-format off
static const float SD_WINOGRAD_G[SD_WINOGRAD_POINTS][SD_WINOGRAD_TAPS] = {
    {-1.F / 3,   -1.F / 3, -1.F / 3},
    {1,          0,        0},
    {1.F / 3,    -1.F / 3, 1.F / 3},
    {1.F / 15,   2.F / 15, 4.F / 15},
    {-16.F / 15, 8.F / 15, -4.F / 15},
    {0,          0,        1}};

static const float SD_WINOGRAD_B[SD_WINOGRAD_POINTS * SD_WINOGRAD_POINTS] = {
    0, -1,    -2.5F, -0.5F, 1,     0,
    1, 1.5F,  -2,    -1.5F, 1,     0,
    0, 1,     0.5F,  -2.5F, 1,     0,
    0, -0.5F, -1,    0.5F,  1,     0,
    0, 2,     -1,    -2,    1,     0,
    0, 1,     1.5F,  -2,    -1.5F, 1};

static const float SD_WINOGRAD_A[SD_WINOGRAD_OUTPUTS * SD_WINOGRAD_POINTS] = {
    1, 1, 1,  1, 1,       0,
    1, 0, -1, 2, -0.5F,   0,
    1, 0, 1,  4, 0.25F,   0,
    1, 0, -1, 8, -0.125F, 1};
// clang-format on

#endif
