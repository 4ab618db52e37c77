#include "core/engine/faults.h"

void sd_warn_of_faults(sd_job *job, const sd_signal *mix)
{
    const sd_survey *survey = &job->survey;
    stemd_warnings *warnings = &job->result->warnings;
    double seconds = (double)mix->length / job->rate;
    if (seconds < (job->learns_room ? 3 : 0.5)) {
        sd_warn(warnings, "short_input",
                "the recording lasts only %.3g s, too little to separate well", seconds);
        return;
    }
    if (survey->dead_channel >= 0)
        sd_warn(warnings, "dead_channel", "channel %d is silent", survey->dead_channel + 1);
    else if (survey->independent < job->channels)
        sd_warn(warnings, "identical_channels",
                "only %d of the %d channels differ%s from the others by more than level",
                survey->independent, job->channels, survey->independent == 1 ? "s" : "");
    if (survey->top_hz < 0.3 * job->rate)
        sd_warn(warnings, "empty_band",
                "the recording holds nothing above about %.1f kHz, so neither do its stems",
                survey->top_hz / 1000);
}
