#include "tests/fuzz/fuzz.h"

#include "core/train/recipe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sd_recipe recipe;
    sd_model *model = nullptr;
    stemd_error error;
    if (sd_recipe_read(fuzz_as_file(data, size)->path, &recipe, &model, &error) == STEMD_OK)
        assert(model && recipe.set_count > 0 && recipe.scene_count > 0);
    sd_recipe_free(&recipe);
    sd_model_destroy(model);
    return 0;
}
