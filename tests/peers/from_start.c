/* from_start MIX FOLDER BINS FRAMES name=value...
 * Runs a job from the raw arrays FOLDER/{demixing,basis,activation}, and prints its costs. */
#include "stemd.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *read_array(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);
    char *bytes = nullptr;
    g_file_get_contents(path, &bytes, nullptr, nullptr);
    return bytes;
}

static void print_cost(void *, const stemd_cost *cost)
{
    printf("%.17g\n", cost->cost);
}

int main(int argc, char **argv)
{
    stemd_error error = {};
    stemd_options options = {};
    for (int i = 5; i < argc && !error.status; i++) {
        const char *name = strsep(&argv[i], "=");
        stemd_options_set(&options, name, argv[i], &error);
    }
    stemd_start start = {strtoul(argv[3], nullptr, 10), strtoul(argv[4], nullptr, 10),
                         read_array(argv[2], "demixing"), read_array(argv[2], "basis"),
                         read_array(argv[2], "activation")};
    stemd_reader reader = {};
    stemd_writer writer = {};
    stemd_result *result = nullptr;
    if (error.status ||
        stemd_reader_open(&(stemd_input){.path = argv[1]}, 1, nullptr, &reader, &error) ||
        stemd_writer_open(argv[2], &options, &writer, &error) ||
        stemd_separate(&reader, &writer, &options,
                       &(stemd_runtime){.start = &start, .on_cost = print_cost}, &result, &error))
        fprintf(stderr, "%s\n", error.message);
    stemd_result_destroy(result);
    stemd_writer_close(&writer);
    stemd_reader_close(&reader);
    return error.status != STEMD_OK;
}
