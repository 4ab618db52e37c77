#include "core/train/live_scene.h"

#include "core/kernels/kernels.h"
#include "core/train/corpus.h"
#include "core/train/shoebox.h"

#include <math.h>

enum { ROOM_TONE_SOURCES = 3 };

typedef struct {
    const sd_recipe_scene *rules;
    sd_random *random;
    int rate, corpus_rate;
    bool validation;
    double speed; /* of every part, where they keep time together; otherwise 0 */
    sd_shoebox room;
    sd_point centre;
    sd_emitter emitters[SD_MAX_PARTS];
    uint64_t microphone_seeds[STEMD_MAX_MICROPHONES];
    float *dry;
} simulation;

static double draw(simulation *self, double low, double high)
{
    return sd_random_uniform(self->random, low, high);
}

static double draw_ratio(simulation *self, double low, double high)
{
    return exp(draw(self, log(low), log(high)));
}

static float gain_of(double db)
{
    return (float)pow(10, db / 20);
}

/* ---- Colouring ---- */

/* Bristow-Johnson's peaking filter. */
static void add_peak(float *samples, size_t length, double cycles, double q, double db)
{
    double root = pow(10, db / 40), alpha = sin(2 * M_PI * cycles) / (2 * q);
    double scale = 1 / (1 + alpha / root), b0 = (1 + alpha * root) * scale;
    double b2 = (1 - alpha * root) * scale, a1 = -2 * cos(2 * M_PI * cycles) * scale;
    double a2 = (1 - alpha / root) * scale, first = 0, second = 0;
    for (size_t t = 0; t < length; t++) {
        double in = samples[t], out = b0 * in + first;
        first = a1 * (in - out) + second;
        second = b2 * in - a2 * out;
        samples[t] = (float)out;
    }
}

static void equalise(float *samples, size_t length, int rate, double depth_db, int peaks,
                     sd_random *random)
{
    for (int i = 0; i < peaks; i++) {
        double cycles = exp(sd_random_uniform(random, log(60.0 / rate), log(0.4)));
        double q = sd_random_uniform(random, 0.3, 1.5);
        add_peak(samples, length, cycles, q, sd_random_uniform(random, -depth_db, depth_db));
    }
}

/* Drum heads and strings beside a microphone ring along with other instruments. */
static void add_resonances(simulation *self, float *samples, size_t length, int microphone)
{
    sd_random own = {.state = ~self->microphone_seeds[microphone]};
    for (int i = 0; i < 2 && sd_random_chance(&own, self->rules->resonance); i++)
        add_peak(samples, length, exp(sd_random_uniform(&own, log(60), log(500))) / self->rate,
                 sd_random_uniform(&own, 3, 12), draw(self, 6, 24));
}

/* ---- Where everything is ---- */

static double draw_directivity(simulation *self)
{
    return sd_random_chance(self->random, 0.35) ? 0 : draw(self, 0.35, 0.65);
}

static void draw_room(simulation *self)
{
    sd_shoebox *room = &self->room;
    room->size.x = draw_ratio(self, 3.2, 8);
    room->size.y = draw_ratio(self, 3, 6);
    room->size.z = draw(self, 2.4, 3.4);
    room->t60 = draw_ratio(self, self->rules->t60.low, self->rules->t60.high);
    room->darkening = fmax(draw(self, -1, 3), 0);
    self->centre.x = room->size.x * draw(self, 0.35, 0.65);
    self->centre.y = room->size.y * draw(self, 0.35, 0.65);
    self->centre.z = draw(self, 0.8, 1.3);
    for (int m = 0; m < STEMD_MAX_MICROPHONES; m++)
        self->microphone_seeds[m] = sd_random_bits(self->random);
}

/* A still source, `distance` from the centre but inside the walls, that roughly faces it. */
static sd_emitter draw_emitter(simulation *self, double azimuth, double distance)
{
    const double clearance = 0.3;
    sd_emitter emitter = {.pace = 1, .headset = -1};
    emitter.at = sd_point_along(self->centre, distance, sd_heading(azimuth));
    emitter.at.x = fmin(fmax(emitter.at.x, clearance), self->room.size.x - clearance);
    emitter.at.y = fmin(fmax(emitter.at.y, clearance), self->room.size.y - clearance);
    emitter.at.z += draw(self, 0, 0.4);
    emitter.azimuth = azimuth + M_PI + draw(self, -0.5, 0.5);
    emitter.directivity = draw(self, 0.1, 0.48);
    emitter.directivity_hz = draw_ratio(self, 600, 3000);
    return emitter;
}

static void set_moving(simulation *self, sd_emitter *emitter, double sway)
{
    const double turn_per_metre = 8;
    emitter->sway = sway * draw_ratio(self, 0.6, 1.5);
    emitter->turn = emitter->sway * turn_per_metre * draw_ratio(self, 0.5, 1.5);
    emitter->pace = draw_ratio(self, 1, 4);
    if (!self->rules->close && sd_random_chance(self->random, 0.1))
        emitter->walk.x = draw(self, -0.5, 0.5);
}

/* Sources in a ring, each with a microphone in front of it or, for a headset, at its side. */
static void place_close_microphones(simulation *self, int sources)
{
    const sd_recipe_scene *rules = self->rules;
    double spacing = draw_ratio(self, rules->spacing.low, rules->spacing.high);
    double usual = draw_ratio(self, rules->distance.low, rules->distance.high);
    double directivity = draw_directivity(self), first = draw(self, 0, 2 * M_PI);
    self->room.microphone_count = sources;
    for (int n = 0; n < sources; n++) {
        double azimuth = first + 2 * M_PI * (n + draw(self, -0.15, 0.15)) / sources;
        sd_emitter *emitter = &self->emitters[n];
        *emitter = draw_emitter(self, azimuth, spacing / (2 * sin(M_PI / sources)));
        double distance = fmin(usual * draw_ratio(self, 0.7, 1.4), spacing / 3.5);
        double towards = emitter->azimuth + draw(self, -0.6, 0.6);
        emitter->headset = distance < 0.1 || sd_random_chance(self->random, 0.1) ? n : -1;
        sd_microphone *microphone = &self->room.microphones[n];
        microphone->at = sd_point_along(emitter->at, distance, sd_heading(towards));
        microphone->at.z -= distance * draw(self, 0, 0.5);
        microphone->azimuth = towards + M_PI + draw(self, -0.3, 0.3);
        microphone->directivity =
            sd_random_chance(self->random, 0.2) ? draw_directivity(self) : directivity;
    }
}

/* A line of microphones, fanned out if directional, and sources spread out in front of it. */
static void place_array(simulation *self, int sources)
{
    const sd_recipe_scene *rules = self->rules;
    const double least_omni_spacing = 0.04;
    int count = self->room.microphone_count = rules->microphones ? rules->microphones : sources;
    double directivity = draw_directivity(self), front = draw(self, 0, 2 * M_PI);
    double narrowest =
        directivity ? rules->spacing.low : fmax(rules->spacing.low, least_omni_spacing);
    double spacing = draw_ratio(self, narrowest, fmax(rules->spacing.high, narrowest));
    double fan = draw(self, 1.3, 2.2);
    for (int m = 0; m < count; m++) {
        double place = m - (count - 1) / 2.0;
        self->room.microphones[m] = (sd_microphone){
            .at = sd_point_along(self->centre, place * spacing, sd_heading(front + M_PI / 2)),
            .azimuth = front + fan * place / (count - 1),
            .directivity = directivity};
    }
    double spread = draw(self, fmin(0.5 * sources, 2), 2.6), slack = (M_PI - spread) / 2;
    double middle = front + draw(self, -slack, slack) / 2;
    double usual = draw_ratio(self, rules->distance.low, rules->distance.high);
    for (int n = 0; n < sources; n++) {
        double azimuth = middle + spread * (n / (sources - 1.0) - 0.5);
        self->emitters[n] = draw_emitter(self, azimuth, usual * draw_ratio(self, 0.75, 1.33));
    }
}

/* ---- What they play ---- */

/* Fills each source's gate: long turns that overlap or leave gaps, and short interjections. */
static void draw_turns(simulation *self, const sd_signal *gates)
{
    double seconds = (double)gates->length / self->rate, overlap = draw(self, 0.2, 2);
    int talker = (int)sd_random_below(self->random, gates->channels);
    for (double now = -draw(self, 0, 2); now < seconds;) {
        double end = now + draw_ratio(self, 1.5, 8), aside = draw(self, now, end);
        int other = (talker + 1 + (int)sd_random_below(self->random, gates->channels - 1)) %
                    gates->channels;
        double spans[2][2] = {{now, end}, {aside, aside + draw(self, 0.2, 1.2)}};
        for (int i = 0; i < 2 && (i == 0 || sd_random_chance(self->random, 0.5)); i++) {
            const double ramp = 0.03;
            float *gate = gates->channel[i ? other : talker];
            float level = gain_of(sd_random_chance(self->random, 0.15) ? draw(self, -25, -5) : 0);
            for (size_t t = (size_t)(fmax(spans[i][0], 0) * self->rate);
                 t < gates->length && (double)t < spans[i][1] * self->rate; t++) {
                double time = (double)t / self->rate;
                double inside = fmin(time - spans[i][0], spans[i][1] - time) / ramp;
                gate[t] = fmaxf(gate[t], level * (float)fmin(inside, 1));
            }
        }
        talker = (talker + 1 + (int)sd_random_below(self->random, gates->channels - 1)) %
                 gates->channels;
        now = fmax(end + draw(self, -overlap, 0.7), now + 0.5);
    }
}

static void set_level(const sd_signal *signal, double power, double db)
{
    sd_signal_blend(nullptr, signal, 0, signal, gain_of(db) / (float)sqrt(power + 1e-30));
}

static bool play(simulation *self, const sd_part *part, const float *gate, int source,
                 const sd_signal *image)
{
    size_t length = image->length;
    sd_corpus_play(part->set, self->random,
                   &(sd_playback){.validation = self->validation,
                                  .step = (double)self->corpus_rate / self->rate,
                                  .speed = self->speed,
                                  .grid = self->rules->beat_seconds * self->corpus_rate},
                   self->dry, length);
    equalise(self->dry, length, self->rate, self->rules->colour_db, 3, self->random);
    sd_signal dry = {.channels = 1, .length = length, .channel = {self->dry}};
    set_level(&dry, sd_signal_power(nullptr, &dry) + SD_FAINT_REEL_POWER,
              draw(self, part->low_db, part->high_db));
    if (gate)
        sd_kernels()->multiply(self->dry, self->dry, gate, length);
    if (!sd_shoebox_render(&self->room, &self->emitters[source], self->dry, self->rate,
                           self->random, image))
        return false;
    /* Bodies and instruments stand in the way, and microphones colour what is off their axis. */
    for (int m = 0; self->rules->close && m < image->channels; m++)
        if (m != source) {
            equalise(image->channel[m], length, self->rate, self->rules->colour_db, 2,
                     self->random);
            add_resonances(self, image->channel[m], length, m);
        }
    return true;
}

/* Steady noise from a few far places, and each preamplifier's own hiss. */
static bool add_room_tone(simulation *self, const sd_signal *mix, const sd_signal *spare)
{
    double power = sd_signal_power(nullptr, mix);
    double db = draw(self, self->rules->noise_db.low, self->rules->noise_db.high);
    float step = 1 - expf((float)(-2 * M_PI * draw_ratio(self, 80, 2000) / self->rate));
    float white = (float)draw_ratio(self, 0.01, 0.2);
    for (int i = 0; i < ROOM_TONE_SOURCES; i++) {
        float state = 0;
        for (size_t t = 0; t < mix->length; t++) {
            float noise = (float)draw(self, -1, 1);
            state += step * (noise - state);
            self->dry[t] = state + white * noise;
        }
        sd_emitter far = draw_emitter(self, draw(self, 0, 2 * M_PI), draw(self, 2, 4));
        if (!sd_shoebox_render(&self->room, &far, self->dry, self->rate, self->random, spare))
            return false;
        float gain =
            gain_of(db) * (float)sqrt(power / ROOM_TONE_SOURCES / sd_signal_power(nullptr, spare));
        sd_signal_blend(nullptr, mix, 1, spare, gain);
    }
    float hiss = gain_of(db + draw(self, -25, 3)) * (float)sqrt(3 * power);
    for (int m = 0; m < mix->channels; m++)
        for (size_t t = 0; t < mix->length; t++)
            mix->channel[m][t] += hiss * (float)draw(self, -1, 1);
    return true;
}

/* Each microphone's own colour and gain, the same for everything that it hears. */
static void amplify(const simulation *self, const sd_signal *signal)
{
    double depth_db = self->rules->close ? 8 : 1.5;
    for (int m = 0; m < signal->channels; m++) {
        sd_random own = {.state = self->microphone_seeds[m]};
        sd_signal channel = sd_signal_channel(signal, m);
        equalise(signal->channel[m], signal->length, self->rate, depth_db, 2, &own);
        set_level(&channel, 1, sd_random_uniform(&own, -depth_db, depth_db));
    }
}

/* A compressor, a gate, or a knob that is turned once. Fills self->dry with its gain for `samples`.
 */
static void draw_dynamics(simulation *self, const float *samples, size_t length)
{
    double kind = draw(self, 0, 1), slope = draw(self, 0.4, 0.85),
           turn = draw(self, 0, (double)length);
    double mean = sd_dot(samples, samples, length) / (double)length, level = 0, gain = 1;
    double attack = 1 / (draw_ratio(self, 0.002, 0.02) * self->rate),
           release = attack / draw_ratio(self, 1, 15);
    double knee = mean * pow(10, draw(self, -1, 0.3)), turned = gain_of(draw(self, -12, 12));
    double closed = gain_of(draw(self, -50, -10));
    for (size_t t = 0; t < length; t++) {
        double power = samples[t] * samples[t];
        level += (power > level ? attack : release) * (power - level);
        if (kind < 0.65)
            gain = level > knee ? pow(knee / level, slope / 2) : 1;
        else if (kind < 0.85)
            gain += attack * ((level > 0.03 * knee ? 1 : closed) - gain);
        else
            gain = (double)t < turn ? 1 : turned;
        self->dry[t] = (float)gain;
    }
}

static void process_tracks(simulation *self, const sd_live_scene *scene)
{
    size_t length = scene->mix.length;
    for (int m = 0; self->rules->dynamics && m < scene->mix.channels; m++) {
        if (!sd_random_chance(self->random, self->rules->dynamics))
            continue;
        draw_dynamics(self, scene->mix.channel[m], length);
        for (int n = 0; n <= scene->sources; n++) {
            float *samples = (n < scene->sources ? scene->images[n] : scene->mix).channel[m];
            sd_kernels()->multiply(samples, samples, self->dry, length);
        }
    }
}

/* Sources come first, and then parts that are only background. Returns how many in all. */
static int draw_parts(simulation *self, const sd_part **parts, int *sources)
{
    int count = 0;
    for (unsigned stems = SD_SOURCE_SET; stems <= SD_BACKGROUND_SET; stems *= 2) {
        *sources = count;
        for (const sd_part *part = self->rules->parts;
             part < self->rules->parts + self->rules->part_count; part++)
            if (part->set->stems == stems && sd_random_chance(self->random, part->chance))
                parts[count++] = part;
    }
    return count;
}

bool sd_live_scene_draw(const sd_recipe *recipe, int corpus_rate, sd_random *random,
                        bool validation, sd_live_scene *scene, sd_arena *arena)
{
    const sd_recipe_scene *rules = sd_recipe_draw_scene(recipe, random);
    simulation self = {.rules = rules,
                       .random = random,
                       .rate = rules->rate,
                       .corpus_rate = corpus_rate,
                       .validation = validation};
    const sd_part *parts[SD_MAX_PARTS];
    *scene = (sd_live_scene){.rate = rules->rate, .tracks = rules->tracks};
    int count = draw_parts(&self, parts, &scene->sources), sources = scene->sources;
    assert(sources > 0);
    if (rules->beat_seconds)
        self.speed = exp2(draw(&self, -1, 1) * parts[0]->set->semitones / 12);
    draw_room(&self);
    (rules->close ? place_close_microphones : place_array)(&self, sources);
    bool moving = sd_random_chance(random, rules->moving);
    double sway =
        sd_random_chance(random, 0.7) ? draw(&self, 0.015, 0.045) : draw_ratio(&self, 0.001, 0.015);
    for (int n = 0; n < count; n++) {
        if (n >= sources)
            self.emitters[n] = draw_emitter(&self, draw(&self, 0, 2 * M_PI), draw(&self, 1.5, 3));
        if (moving && (n == 0 || sd_random_chance(random, 0.85)))
            set_moving(&self, &self.emitters[n], sway);
    }

    size_t length = (size_t)(draw(&self, rules->seconds.low, rules->seconds.high) * self.rate);
    int channels = self.room.microphone_count;
    sd_signal gates = sd_signal_alloc(arena, sources, length);
    sd_signal spare = sd_signal_buffer(arena, channels, length);
    self.dry = sd_arena_buffer(arena, length);
    scene->mix = sd_signal_alloc(arena, channels, length);
    for (int n = 0; n < sources; n++)
        scene->images[n] = sd_signal_buffer(arena, channels, length);
    if (arena->failed)
        return false;
    bool take_turns = sd_random_chance(random, rules->turns);
    if (take_turns)
        draw_turns(&self, &gates);
    for (int n = 0; n < count; n++) {
        const sd_signal *image = n < sources ? &scene->images[n] : &spare;
        if (!play(&self, parts[n], take_turns && n < sources ? gates.channel[n] : nullptr, n,
                  image))
            return false;
        sd_signal_blend(nullptr, &scene->mix, 1, image, 1);
    }
    if (!add_room_tone(&self, &scene->mix, &spare))
        return false;
    amplify(&self, &scene->mix);
    for (int n = 0; n < sources; n++)
        amplify(&self, &scene->images[n]);
    process_tracks(&self, scene);
    return true;
}
