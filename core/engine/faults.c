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
        sd_warn(warnings, "identical_channels", "%s apart from level, so %s",
                survey->independent == 1 ? "the channels are the same"
                                         : "some channels are copies or mixes of others",
                survey->independent == 1 ? "the recording is in effect mono" : "they add nothing");
    if (survey->top_hz < 0.3 * job->rate)
        sd_warn(warnings, "empty_band",
                "the recording holds nothing above about %.1f kHz, so neither do its stems",
                survey->top_hz / 1000);
}
