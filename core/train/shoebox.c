#include "core/train/shoebox.h"

#include "core/dsp/fft.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEPARTURES = 12,   /* groups of reflections, towards the corners of an icosahedron */
    IMAGE_ORDER = 3,   /* reflections that the image method follows */
    POSE_SAMPLES = 64, /* delays and gains change linearly between poses this far apart */
    SINC_REACH = 6,    /* taps to each side of a reflection */
    MARGIN = 8192,     /* silence around the dry signal, longer than any direct delay */
};
static const double SOUND_SPEED = 343, HEAD_RADIUS = 0.1, LATE_ARRIVALS_PER_SECOND = 4000;

sd_point sd_heading(double azimuth)
{
    return (sd_point){cos(azimuth), sin(azimuth), 0};
}

static double inner(sd_point a, sd_point b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static sd_point departure(int group)
{
    double a = group & 1 ? 0.5257 : -0.5257, b = group & 2 ? 0.8507 : -0.8507;
    return (sd_point[]){{0, a, b}, {a, b, 0}, {b, 0, a}}[group / 4];
}

static double pattern_gain(double directivity, double cosine)
{
    return 1 + directivity * (cosine - 1);
}

typedef struct {
    sd_point shift, facing;
} pose;

typedef struct {
    const sd_shoebox *room;
    const sd_emitter *emitter;
    sd_random *random;
    int rate, groups;
    size_t length, taps;
    pose *poses;
    float *bass, *treble; /* the dry signal, split at directivity_hz */
    float *responses;     /* groups x microphones x taps */
} renderer;

/* A spline through random poses. The mouth is in front of the neck, so turning moves it too. */
static void draw_poses(const renderer *self, size_t count)
{
    const sd_emitter *emitter = self->emitter;
    float knots[4][4] = {};
    double place = 4;
    for (size_t i = 0; i < count; i++) {
        for (int passed = (int)place; passed > 0; passed--, place--)
            for (int axis = 0; axis < 4; axis++) {
                memmove(knots[axis], knots[axis] + 1, 3 * sizeof(float));
                knots[axis][3] = (float)sd_random_normal(self->random);
            }
        double now[4];
        for (int axis = 0; axis < 4; axis++)
            now[axis] = sd_cubic(knots[axis], (float)place);
        sd_point facing = sd_heading(emitter->azimuth + emitter->turn * now[3]);
        sd_point shift = {emitter->sway * now[0], emitter->sway * now[1],
                          emitter->sway * now[2] / 2};
        shift = sd_point_along(shift, (double)i / (double)count - 0.5, emitter->walk);
        shift = sd_point_along(shift, HEAD_RADIUS, facing);
        shift = sd_point_along(shift, -HEAD_RADIUS, sd_heading(emitter->azimuth));
        self->poses[i] = (pose){.shift = shift, .facing = facing};
        place += POSE_SAMPLES / (emitter->pace * self->rate);
    }
}

static void split_dry(const renderer *self, const float *dry)
{
    float state = 0,
          step = 1 - expf((float)(-2 * M_PI * self->emitter->directivity_hz / self->rate));
    for (size_t t = 0; t < self->length; t++) {
        self->bass[t] = state += step * (dry[t] - state);
        self->treble[t] = dry[t] - state;
    }
}

/* One path at one pose. */
typedef struct {
    double delay, gain, treble_gain;
} path;

static path direct_path(const renderer *self, int microphone, size_t index)
{
    const sd_microphone *hearer = &self->room->microphones[microphone];
    const sd_emitter *emitter = self->emitter;
    pose now = microphone == emitter->headset ? (pose){.facing = sd_heading(emitter->azimuth)}
                                              : self->poses[index];
    sd_point ray = sd_point_along(sd_point_along(emitter->at, 1, now.shift), -1, hearer->at);
    double distance = fmax(sqrt(inner(ray, ray)), 0.02);
    double cosine = inner(ray, sd_heading(hearer->azimuth)) / distance;
    return (path){
        .delay = distance / SOUND_SPEED,
        .gain = pattern_gain(hearer->directivity, cosine) / distance,
        .treble_gain = pattern_gain(emitter->directivity, -inner(ray, now.facing) / distance),
    };
}

static path reflected_path(const renderer *self, int group, size_t index)
{
    pose now = self->poses[index];
    double cosine = self->groups > 1 ? inner(departure(group), now.facing) : 0;
    return (path){.delay = -inner(departure(group), now.shift) / SOUND_SPEED,
                  .gain = 1,
                  .treble_gain = pattern_gain(self->emitter->directivity, cosine)};
}

/* Fills `out` with samples [first, first + count) of the dry signal as one path gives it. `first`
 * is a multiple of POSE_SAMPLES. */
static void follow_path(const renderer *self, path (*path_at)(const renderer *, int, size_t),
                        int which, size_t first, size_t count, float *out)
{
    path next = path_at(self, which, first / POSE_SAMPLES);
    for (size_t start = 0; start < count; start += POSE_SAMPLES) {
        path from = next;
        next = path_at(self, which, (first + start) / POSE_SAMPLES + 1);
        /* The delay changes by far less than a sample between poses. */
        double position = (double)(first + start) - from.delay * self->rate;
        ptrdiff_t whole = (ptrdiff_t)floor(position) - 1;
        float x = (float)(position - floor(position)), gain = (float)from.gain;
        float x_step = (float)((from.delay - next.delay) * self->rate / POSE_SAMPLES);
        float gain_step = (float)(next.gain - from.gain) / POSE_SAMPLES;
        float near[POSE_SAMPLES + 3], played[POSE_SAMPLES], treble = (float)from.treble_gain;
        for (int t = 0; t < POSE_SAMPLES + 3; t++)
            near[t] = self->bass[whole + t] + treble * self->treble[whole + t];
        for (int t = 0; t < POSE_SAMPLES; t++)
            played[t] = (gain + (float)t * gain_step) * sd_cubic(near + t, x + (float)t * x_step);
        memcpy(out + start, played, SD_MIN(POSE_SAMPLES, count - start) * sizeof *out);
    }
}

/* A reflection that seems to come from `origin`, placed between samples by a windowed sinc. */
static void add_reflection(const renderer *self, sd_point origin, double gain, int group)
{
    for (int m = 0; m < self->room->microphone_count; m++) {
        const sd_microphone *hearer = &self->room->microphones[m];
        sd_point ray = sd_point_along(origin, -1, hearer->at);
        double distance = sqrt(inner(ray, ray)), delay = distance / SOUND_SPEED * self->rate;
        if (delay < SINC_REACH || delay + SINC_REACH + 1 >= (double)self->taps)
            continue;
        double cosine = inner(ray, sd_heading(hearer->azimuth)) / distance;
        double fraction = fmax(delay - floor(delay), 1e-6);
        double height = gain * pattern_gain(hearer->directivity, cosine) / distance *
                        sin(M_PI * fraction) / M_PI;
        float *taps = self->responses + (size_t)delay +
                      (group % self->groups * self->room->microphone_count + m) * self->taps;
        for (int tap = 1 - SINC_REACH; tap <= SINC_REACH; tap++) {
            double offset = tap - fraction, window = 1 - pow(offset / SINC_REACH, 2);
            taps[tap] += (float)((tap % 2 ? height : -height) / offset * window * window);
        }
    }
}

static double mirrored(double place, double side, int cell)
{
    return cell * side + (cell % 2 ? side - place : place);
}

static void add_images(const renderer *self, double wall_gain)
{
    enum { SIDE = 2 * IMAGE_ORDER + 1 };
    sd_point size = self->room->size, at = self->emitter->at;
    for (int cell = 0; cell < SIDE * SIDE * SIDE; cell++) {
        int i = cell % SIDE - IMAGE_ORDER, j = cell / SIDE % SIDE - IMAGE_ORDER,
            k = cell / (SIDE * SIDE) - IMAGE_ORDER, order = abs(i) + abs(j) + abs(k);
        if (order == 0 || order > IMAGE_ORDER)
            continue;
        sd_point origin = {mirrored(at.x, size.x, i), mirrored(at.y, size.y, j),
                           mirrored(at.z, size.z, k)};
        sd_point ray = sd_point_along(self->room->microphones[0].at, -1, origin);
        sd_point leaving = {i % 2 ? -ray.x : ray.x, j % 2 ? -ray.y : ray.y, k % 2 ? -ray.z : ray.z};
        int group = 0;
        for (int other = 1; other < DEPARTURES; other++)
            if (inner(leaving, departure(other)) > inner(leaving, departure(group)))
                group = other;
        double unevenness = sd_random_uniform(self->random, 0.6, 1.2);
        add_reflection(self, origin, unevenness * pow(wall_gain, order), group);
    }
}

/* Images lie one to a room's volume, so a shell of them holds 4 pi r^2 dr / volume. The arrivals
 * that stand in for them fade in where the image method's give out. */
static void add_late_reflections(const renderer *self, double volume, double free_path)
{
    double step = SOUND_SPEED / LATE_ARRIVALS_PER_SECOND, reach = SOUND_SPEED * self->room->t60;
    for (int i = (int)(2 * free_path / step); i * step < reach; i++) {
        double radius = step * (i + sd_random_uniform(self->random, 0, 1));
        double z = sd_random_uniform(self->random, -1, 1);
        sd_point direction =
            sd_point_along((sd_point){.z = z}, sqrt(1 - z * z),
                           sd_heading(sd_random_uniform(self->random, 0, 2 * M_PI)));
        double share = fmin(fmax((radius / free_path - 2) / (2 * IMAGE_ORDER - 2), 0), 1);
        double gain = radius * sqrt(share * 4 * M_PI * step / volume) * pow(1e-3, radius / reach);
        add_reflection(self, sd_point_along(self->emitter->at, radius, direction),
                       gain * sd_random_normal(self->random), i % DEPARTURES);
    }
}

static void draw_responses(const renderer *self)
{
    const sd_shoebox *room = self->room;
    sd_point size = room->size;
    double volume = size.x * size.y * size.z;
    double free_path = 2 * volume / (size.x * size.y + size.y * size.z + size.z * size.x);
    add_images(self, pow(1e-3, free_path / (SOUND_SPEED * room->t60)));
    add_late_reflections(self, volume, free_path);
    float fall = (float)exp(-room->darkening / (room->t60 * self->rate));
    for (int row = 0; row < self->groups * room->microphone_count; row++) {
        float *taps = self->responses + row * self->taps, state = 0, step = 1;
        for (size_t t = 0; t < self->taps; t++, step *= fall)
            taps[t] = state += step * (taps[t] - state);
    }
}

/* Overlap-add: each piece of each group's signal is transformed once, for all microphones. */
static void add_reverberation(const renderer *self, const sd_fft *fft, const sd_signal *image,
                              sd_arena *arena)
{
    size_t taps = self->taps, stride = sd_padded(taps + 1), rows = self->groups * image->channels;
    float *samples = sd_arena_floats(arena, 2 * taps);
    float complex *filters = sd_arena_alloc(arena, rows * stride, sizeof *filters);
    float complex *pieces = sd_arena_alloc(arena, self->groups * stride, sizeof *pieces);
    float complex *sum = sd_arena_alloc(arena, stride, sizeof *sum);
    if (arena->failed)
        return;
    for (size_t row = 0; row < rows; row++) {
        memcpy(samples, self->responses + row * taps, taps * sizeof *samples);
        sd_fft_forward(fft, samples, filters + row * stride);
    }
    for (size_t first = 0; first < self->length; first += taps) {
        size_t count = SD_MIN(taps, self->length - first);
        memset(samples, 0, 2 * taps * sizeof *samples);
        for (int group = 0; group < self->groups; group++) {
            follow_path(self, reflected_path, group, first, count, samples);
            sd_fft_forward(fft, samples, pieces + group * stride);
        }
        for (int m = 0; m < image->channels; m++) {
            memset(sum, 0, stride * sizeof *sum);
            for (int group = 0; group < self->groups; group++)
                for (size_t k = 0; k <= taps; k++)
                    sum[k] += sd_times(pieces[group * stride + k],
                                       filters[(group * image->channels + m) * stride + k]);
            sd_fft_inverse(fft, sum, samples);
            for (size_t t = 0; t < SD_MIN(2 * taps, self->length - first); t++)
                image->channel[m][first + t] += samples[t] / (float)(2 * taps);
        }
    }
}

bool sd_shoebox_render(const sd_shoebox *room, const sd_emitter *emitter, const float *dry,
                       int rate, sd_random *random, const sd_signal *image)
{
    sd_arena arena = {};
    size_t pose_count = image->length / POSE_SAMPLES + 2;
    renderer self = {
        .room = room,
        .emitter = emitter,
        .random = random,
        .rate = rate,
        .groups = emitter->sway > 0 ? DEPARTURES : 1,
        .length = image->length,
        .taps = POSE_SAMPLES * sd_fft_fast_size((size_t)(room->t60 * rate) / POSE_SAMPLES),
        .poses = sd_arena_alloc(&arena, pose_count, sizeof(pose)),
        .bass = sd_arena_floats(&arena, image->length + 2 * MARGIN),
        .treble = sd_arena_floats(&arena, image->length + 2 * MARGIN),
    };
    self.responses = sd_arena_floats(&arena, self.groups * image->channels * self.taps);
    sd_fft *fft = sd_fft_create(2 * self.taps);
    if (fft && !arena.failed) {
        self.bass += MARGIN;
        self.treble += MARGIN;
        split_dry(&self, dry);
        draw_poses(&self, pose_count);
        draw_responses(&self);
        for (int m = 0; m < image->channels; m++)
            follow_path(&self, direct_path, m, 0, image->length, image->channel[m]);
        add_reverberation(&self, fft, image, &arena);
    }
    bool done = fft && !arena.failed;
    sd_fft_destroy(fft);
    sd_arena_free(&arena);
    return done;
}
