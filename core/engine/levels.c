#include "core/engine/levels.h"

#include "core/dsp/signal.h"

#include <math.h>

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *error)
{
    sd_level_meter *meter = state;
    meter->layout = layout;
    return meter->real_writer->begin(meter->real_writer->state, layout, error);
}

static stemd_status measure(void *state, int stem, const float *const *channels, size_t frames,
                            stemd_error *error)
{
    sd_level_meter *meter = state;
    stemd_stem *own = &meter->layout->stems[stem];
    own->frames += (int64_t)frames;
    for (int c = 0; c < own->channels; c++)
        meter->energies[stem] += sd_long_dot(nullptr, channels[c], channels[c], frames);
    return meter->real_writer->write(meter->real_writer->state, stem, channels, frames, error);
}

stemd_writer *sd_level_meter_start(sd_level_meter *meter, stemd_writer *real_writer)
{
    *meter = (sd_level_meter){.writer = {.state = meter,
                                         .begin = begin,
                                         .write = measure,
                                         .concurrent = real_writer->concurrent},
                              .real_writer = real_writer};
    return &meter->writer;
}

void sd_level_meter_finish(const sd_level_meter *meter, double gain)
{
    for (int k = 0; k < meter->layout->count; k++) {
        stemd_stem *stem = &meter->layout->stems[k];
        double power = meter->energies[k] / fmax((double)stem->frames * stem->channels, 1);
        stem->level_db = round(100 * log10(gain * gain * power + 1e-20)) / 10;
    }
}
