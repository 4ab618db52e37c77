/* The promises that every method keeps, on seeded random and on degenerate audio. */
#include "tests/support/audio_files.h"
#include "tests/support/in_memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void assert_costs_never_rise(const stemd_result *result, const char *options)
{
    for (size_t i = 1; i < result->cost_count; i++) {
        const stemd_cost *now = &result->costs[i], *before = now - 1;
        /* The terms are of order one for each of about this many points, and may cancel. */
        double rounding =
            2e-6 * (fabs(before->cost) + 4.0 * (double)result->frames * result->channels + 1e4);
        if (now->block == before->block && now->phase == before->phase &&
            !(now->cost <= before->cost + rounding))
            fail_msg("%s: the cost rose from %.9g to %.9g in phase %d, iteration %d", options,
                     before->cost, now->cost, now->phase, now->iteration);
    }
}

static void assert_sound(const sd_signal *mix, const separated *run, const char *options)
{
    if (run->status)
        fail_msg("%s: %s", options, run->error.message);
    sd_arena arena = {};
    sd_signal sum = sd_signal_alloc(&arena, mix->channels, mix->length);
    for (int k = 0; k < run->result->layout.count; k++) {
        assert_int_equal(run->stems[k].length, mix->length);
        for (int c = 0; c < mix->channels; c++)
            for (size_t t = 0; t < mix->length; t++)
                sum.channel[c][t] += run->stems[k].channel[c][t];
    }
    if (!(signal_to_error_db(mix, &sum) > 90))
        fail_msg("%s: the stems sum to within only %.1f dB", options,
                 signal_to_error_db(mix, &sum));
    sd_arena_free(&arena);
    assert_costs_never_rise(run->result, options);
}

static bool takes(const char *method, stemd_option option)
{
    return sd_list_find(stemd_option_describe(option)->methods, method) >= 0;
}

static void random_options(sd_random *random, const char *method, int channels, char *text,
                           size_t size)
{
    int length = snprintf(text, size, "method=%s preset=%s", method,
                          sd_random_below(random, 2) ? "best" : "paper");
    if (takes(method, STEMD_OPT_ITERATIONS)) {
        double window = sd_random_uniform(random, 16, 70);
        length += snprintf(text + length, size - length, " iterations=6 window_ms=%.2f hop_ms=%.2f",
                           window, window / sd_random_uniform(random, 2.1, 5));
    }
    if (takes(method, STEMD_OPT_BETA))
        length += snprintf(text + length, size - length, " beta=%.3f",
                           fmin(2, exp(sd_random_uniform(random, -5, 2))));
    if (takes(method, STEMD_OPT_DOMAIN))
        length += snprintf(text + length, size - length, " domain=%.2f",
                           sd_random_uniform(random, 0.5, 4));
    if (takes(method, STEMD_OPT_REFRESH_EVERY))
        length += snprintf(text + length, size - length, " refresh_every=4");
    bool demixes = sd_list_find("idlma,auxiva,ilrma", method) >= 0;
    if (strcmp(method, "imm") != 0)
        snprintf(text + length, size - length, " sources=%d",
                 1 + (int)sd_random_below(random, demixes ? SD_MIN(channels, 4) : 4));
}

static void random_jobs_keep_length_sum_and_falling_cost_at_any_thread_count(void **)
{
    static const int rates[] = {8000, 11025, 16000, 22050, 44100, 48000, 192000};
    size_t methods = 1;
    while (stemd_method_describe(methods))
        methods++;
    for (int trial = 0; trial < trials(36); trial++) {
        sd_random random = {(uint64_t)trial};
        sd_arena arena = {};
        const char *method = stemd_method_describe(trial % methods)->name;
        int rate = rates[sd_random_below(&random, SD_COUNT(rates))];
        int channels =
            trial % 5 ? 2 + (int)sd_random_below(&random, 2) : 2 + (int)sd_random_below(&random, 7);
        sd_signal mix =
            make_mixture(&random, channels, channels,
                         1 + sd_random_below(&random, 24000 / channels), nullptr, &arena);
        char options[256];
        random_options(&random, method, channels, options, sizeof options);
        separated alone = separate_in_memory(&mix, rate, options, &(stemd_runtime){.threads = 1});
        separated shared = separate_in_memory(&mix, rate, options, &(stemd_runtime){.threads = 3});
        assert_sound(&mix, &alone, options);
        for (int k = 0; k < alone.result->layout.count; k++)
            for (int c = 0; c < channels; c++)
                assert_memory_equal(alone.stems[k].channel[c], shared.stems[k].channel[c],
                                    mix.length * sizeof(float));
        free_separated(&alone);
        free_separated(&shared);
        sd_arena_free(&arena);
    }
}

enum { SILENCE, IDENTICAL, DEAD, EMPTY_TOP, ONE_SAMPLE, OFFSET, FAULTS };

static void spoil(sd_signal *mix, int fault)
{
    mix->length = fault == ONE_SAMPLE ? 1 : mix->length;
    for (size_t t = 0; t < mix->length; t++) {
        float *left = &mix->channel[0][t], *right = &mix->channel[1][t];
        double fade = pow(sin(M_PI * (double)t / (double)mix->length), 4);
        if (fault == SILENCE)
            *left = *right = 0;
        if (fault == IDENTICAL)
            *right = *left;
        if (fault == DEAD)
            *left = 0;
        if (fault == EMPTY_TOP) {
            *left = (float)(fade * (sin(0.11 * (double)t) + sin(0.23 * (double)t)));
            *right = (float)(fade * sin(0.23 * (double)t + 1));
        }
        if (fault == OFFSET)
            *left = 0.9F + 1e-3F * *left;
    }
}

static void degenerate_audio_gives_finite_stems_and_a_warning(void **)
{
    static const char *const warnings[] = {"silent_input", "identical_channels", "dead_channel",
                                           "empty_band",   "short_input",        nullptr};
    enum { ALL = 66 };
    for (int trial = 0; stemd_method_describe(trial / FAULTS);
         trial += 1 + (ALL - 1) / trials(ALL)) {
        sd_arena arena = {};
        const char *method = stemd_method_describe(trial / FAULTS)->name;
        int fault = trial % FAULTS;
        sd_signal mix = make_mixture(&(sd_random){9}, 2, 2, 32100, nullptr, &arena);
        spoil(&mix, fault);
        for (int paper = 0; paper < 2; paper++) {
            char options[128];
            snprintf(options, sizeof options, "method=%s preset=%s iterations=%s", method,
                     paper ? "paper" : "best",
                     takes(method, STEMD_OPT_ITERATIONS) ? trials(ALL) > ALL ? "100" : "3" : "");
            separated run = separate_in_memory(&mix, 8000, options, &(stemd_runtime){});
            snprintf(options + strlen(options), 32, " (fault %d)", fault);
            assert_sound(&mix, &run, options);
            if (warnings[fault] && !has_warning(&run.result->warnings, warnings[fault]))
                fail_msg("%s: no %s warning", options, warnings[fault]);
            free_separated(&run);
        }
        sd_arena_free(&arena);
    }
}

static void assert_separates(const char *options, int sources, int channels, int rate,
                             double seconds, double least_db)
{
    sd_arena arena = {};
    sd_signal images[STEMD_MAX_SOURCES];
    sd_signal mix =
        make_mixture(&(sd_random){11}, sources, channels, (size_t)(seconds * rate), images, &arena);
    separated run = separate_in_memory(&mix, rate, options, &(stemd_runtime){.threads = 2});
    assert_sound(&mix, &run, options);
    for (int n = 0; n < sources; n++)
        if (!(signal_to_error_db(&images[n], &run.stems[n]) > least_db))
            fail_msg("%s: source %d came out at %.1f dB", options, n + 1,
                     signal_to_error_db(&images[n], &run.stems[n]));
    free_separated(&run);
    sd_arena_free(&arena);
}

static void blind_methods_find_each_source_in_microphone_order(void **)
{
    assert_separates("method=auxiva window_ms=32", 2, 2, 8000, 3, 15);
    assert_separates("method=auxiva window_ms=32 sources=2", 2, 4, 8000, 3, 15);
    assert_separates("method=ilrma window_ms=32", 3, 3, 8000, 4.5, 15);
    assert_separates("method=ilrma window_ms=32", 2, 2, 22050, 4.5, 12);
    assert_separates("method=fastmnmf window_ms=32 sources=2 iterations=20", 2, 3, 8000, 3, 15);
    assert_separates("method=cacgmm window_ms=32", 2, 2, 8000, 3, 8);
    assert_separates("method=mnmf window_ms=32 iterations=15", 2, 2, 8000, 3, 12);
}

static bool after_a_few_calls(void *calls)
{
    return ++*(int *)calls > 6;
}

static void every_method_obeys_cancel(void **)
{
    sd_arena arena = {};
    sd_signal mix = make_mixture(&(sd_random){12}, 2, 2, 8000, nullptr, &arena);
    for (size_t i = 0; stemd_method_describe(i); i++) {
        char options[64];
        int calls = 0;
        snprintf(options, sizeof options, "method=%s", stemd_method_describe(i)->name);
        separated run = separate_in_memory(
            &mix, 8000, options,
            &(stemd_runtime){.context = &calls, .is_cancelled = after_a_few_calls});
        assert_int_equal(run.status, STEMD_ERR_CANCELLED);
        assert_int_equal(calls, 7);
        free_separated(&run);
    }
    sd_arena_free(&arena);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_jobs_keep_length_sum_and_falling_cost_at_any_thread_count),
        cmocka_unit_test(degenerate_audio_gives_finite_stems_and_a_warning),
        cmocka_unit_test(blind_methods_find_each_source_in_microphone_order),
        cmocka_unit_test(every_method_obeys_cancel),
    };
#ifdef __SANITIZE_THREAD__
    cmocka_set_skip_filter("degenerate_audio_*"); /* it starts no thread */
#endif
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
