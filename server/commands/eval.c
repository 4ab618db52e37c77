/* stemd eval */
#include <glib.h>
#include <math.h>
#include <stdio.h>

#include "server/commands/arguments.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "server/support/json.h"

typedef struct {
    int count;
    char *paths[STEMD_MAX_IMAGES];
    stemd_track tracks[STEMD_MAX_IMAGES];
} file_set;

typedef struct {
    file_set references, estimates, mixture;
    const char *pairing; /* name, sir or order, once auto is settled */
    stemd_score scores[STEMD_MAX_IMAGES];
    stemd_warnings warnings;
    stemd_error error;
} report;

enum { CRITERIA = 5 };
static const char *const keys[CRITERIA] = {"sdr", "isr", "sir", "sar", "sdr_improvement"};
static const char *const headings[CRITERIA] = {"SDR", "ISR", "SIR", "SAR", "SDRi"};

/* The file's name in lower case, without folder or extension. */
static char *stem_of(const char *path)
{
    g_autofree char *base = g_path_get_basename(path);
    const char *dot = strrchr(base, '.');
    return g_ascii_strdown(base, dot ? dot - base : -1);
}

static bool add_file(report *r, file_set *set, const char *path)
{
    if (set->count == STEMD_MAX_IMAGES) {
        stemd_fail(&r->error, STEMD_ERR_LIMIT, "at most %d stems can be scored; %s is one more",
                   STEMD_MAX_IMAGES, path);
        return false;
    }
    set->paths[set->count++] = g_strdup(path);
    return true;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A file, or a folder's audio files by name. Data sets keep the mixture beside its stems. */
static bool add_path(report *r, file_set *set, const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, nullptr);
    if (!folder)
        return add_file(r, set, path);
    int first = set->count;
    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *file = g_build_filename(path, name, nullptr);
        if (!g_regex_match_simple("^[^.].*\\.(wav|w64|flac|aiff?|caf|ogg|opus|mp3|m4a)$", name,
                                  G_REGEX_CASELESS | G_REGEX_RAW, 0))
            continue;
        g_autofree char *stem = stem_of(name);
        bool mixture = strcmp(stem, "mix") == 0 || strcmp(stem, "mixture") == 0;
        if (!mixture && !add_file(r, set, file))
            return false;
        if (mixture && r->mixture.count == 0)
            add_file(r, &r->mixture, file);
    }
    qsort(set->paths + first, set->count - first, sizeof *set->paths, compare_paths);
    if (set->count == first)
        stemd_fail(&r->error, STEMD_ERR_INPUT, "the folder %s holds no stems", path);
    return set->count > first;
}

static bool add_paths(report *r, file_set *set, const argument_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!add_path(r, set, paths->items[i]))
            return false;
    return true;
}

/* Puts the estimates in the references' order if their names all match. `source1` and the like say
 * nothing about what they hold, so they do not count as names. */
static bool order_by_name(const file_set *references, file_set *estimates)
{
    file_set ordered = *estimates;
    for (int k = 0; k < references->count; k++) {
        g_autofree char *wanted = stem_of(references->paths[k]);
        int found = k;
        for (; found < ordered.count; found++) {
            g_autofree char *name = stem_of(ordered.paths[found]);
            if (strcmp(name, wanted) == 0)
                break;
        }
        if (found >= ordered.count || g_regex_match_simple("^source\\d$", wanted, G_REGEX_RAW, 0))
            return false;
        char *path = ordered.paths[found];
        ordered.paths[found] = ordered.paths[k];
        ordered.paths[k] = path;
    }
    *estimates = ordered;
    return true;
}

static bool open_set(report *r, file_set *set)
{
    for (int k = 0; k < set->count; k++) {
        stemd_input input = {.path = set->paths[k], .name = set->paths[k]};
        set->tracks[k].name = set->paths[k];
        if (stemd_reader_open(&input, 1, nullptr, &set->tracks[k].reader, &r->error) != STEMD_OK)
            return false;
    }
    return true;
}

static void close_set(file_set *set)
{
    for (int k = 0; k < set->count; k++) {
        stemd_reader_close(&set->tracks[k].reader);
        g_free(set->paths[k]);
    }
}

static bool evaluate(report *r)
{
    if (strcmp(r->pairing, "auto") == 0)
        r->pairing = order_by_name(&r->references, &r->estimates) ? "name" : "sir";
    stemd_evaluation evaluation = {
        .references = r->references.tracks,
        .reference_count = r->references.count,
        .estimates = r->estimates.tracks,
        .estimate_count = r->estimates.count,
        .mixture = r->mixture.count ? r->mixture.tracks : nullptr,
        .in_order = strcmp(r->pairing, "sir") != 0,
    };
    return open_set(r, &r->references) && open_set(r, &r->estimates) && open_set(r, &r->mixture) &&
           stemd_evaluate(&evaluation, r->scores, &r->warnings, &r->error) == STEMD_OK;
}

/* The row after the last reference is the mean. */
static double value_at(const report *r, int row, int criterion)
{
    bool mean = row == r->references.count;
    double sum = 0;
    for (int k = mean ? 0 : row; k < (mean ? row : row + 1); k++) {
        const stemd_score *s = &r->scores[k];
        sum += (double[CRITERIA]){s->sdr, s->isr, s->sir, s->sar, s->sdr_improvement}[criterion];
    }
    return mean ? sum / row : sum;
}

static void print_json(const report *r)
{
    json_t *sources = json_array(), *mean = json_object(), *warnings = json_array();
    for (int row = 0; row <= r->references.count; row++) {
        json_t *entry = mean;
        if (row < r->references.count) {
            entry =
                json_pack("{so so}", "reference", json_from_bytes(r->references.paths[row]),
                          "estimate", json_from_bytes(r->estimates.paths[r->scores[row].estimate]));
            json_array_append_new(sources, entry);
        }
        for (int i = 0; i < CRITERIA; i++)
            json_object_set_new(entry, keys[i], json_from_double(value_at(r, row, i)));
    }
    for (int i = 0; i < r->warnings.count; i++)
        json_array_append_new(warnings,
                              json_pack("{ss so}", "code", r->warnings.items[i].code, "message",
                                        json_from_bytes(r->warnings.items[i].message)));
    json_auto_t *all = json_pack("{si ss so so so so}", "version", 1, "paired_by", r->pairing,
                                 "mixture", json_from_bytes(r->mixture.paths[0]), "sources",
                                 sources, "mean", mean, "warnings", warnings);
    json_dumpf(all, stdout, JSON_PRETTY);
    putchar('\n');
}

static void print_table(const report *r)
{
    for (int i = 0; i < CRITERIA; i++)
        printf("%7s ", headings[i]);
    puts(" reference <- estimate");
    for (int row = 0; row <= r->references.count; row++) {
        for (int i = 0; i < CRITERIA; i++) {
            if (isnan(value_at(r, row, i)))
                printf("%7s ", "-");
            else
                printf("%7.2f ", value_at(r, row, i));
        }
        if (row < r->references.count)
            terminal_say(stdout, " %s <- %s", r->references.paths[row],
                         r->estimates.paths[r->scores[row].estimate]);
    }
    puts(" mean, in dB");
}

int command_eval(int argc, char **argv)
{
    report r = {.pairing = "auto"};
    g_auto(argument_list) references = {}, estimates = {}, operands = {};
    const char *mixture = nullptr;
    bool json = false;
    // clang-format off
    const flag flags[] = {
        {.name = "reference", .value_name = "PATH", .letter = 'r', .list = &references,
         .help = "A true source, or a folder of them; may be repeated"},
        {.name = "estimate", .value_name = "PATH", .letter = 'e', .list = &estimates,
         .help = "A separated stem, or a folder of them; may be repeated"},
        {.name = "mixture", .value_name = "FILE", .letter = 'm', .text = &mixture,
         .help = "What SDR improvement is measured from (default: the references' sum)"},
        {.name = "pair", .value_name = "HOW", .text = &r.pairing,
         .help = "sir: for the best mean SIR; order: as given; auto: by name, else sir"},
        {.name = "json", .on = &json, .help = "Print JSON instead of a table"},
        {},
    };
    // clang-format on
    const command_line line = {
        .usage = "stemd eval REFERENCES ESTIMATES [options]",
        .summary =
            "Scores stems by BSS Eval's SDR, ISR, SIR and SAR, and by SDR improvement. Give two\n"
            "folders, two files, or each file with -r or -e.",
        .flags = flags};
    arguments_parse(&line, argc, argv, &operands);
    if (operands.count == 2 && references.count + estimates.count == 0) {
        argument_list_append(&references, operands.items[0]);
        argument_list_append(&estimates, operands.items[1]);
    } else if (operands.count || !references.count || !estimates.count) {
        arguments_fail(&line, "give two folders or files, or put -r or -e before every file");
    }
    if (!g_strv_contains((const char *[]){"auto", "sir", "order", nullptr}, r.pairing))
        arguments_fail(&line, "--pair must be auto, sir or order, not '%s'", r.pairing);

    bool done = (!mixture || add_file(&r, &r.mixture, mixture)) &&
                add_paths(&r, &r.references, &references) &&
                add_paths(&r, &r.estimates, &estimates) && evaluate(&r);
    for (int i = 0; i < r.warnings.count; i++)
        terminal_say(stderr, "stemd: warning: %s", r.warnings.items[i].message);
    if (done)
        (json ? print_json : print_table)(&r);
    close_set(&r.references);
    close_set(&r.estimates);
    close_set(&r.mixture);
    return done ? EXIT_SUCCESS : terminal_fail(&r.error);
}
