/* The networks, and the features that training and inference alike feed them. `power` is
 * always frames x bands, from sd_model_band_sums. */
#ifndef SD_ARCHITECTURES_H
#define SD_ARCHITECTURES_H

#include "core/nn/model.h"

enum { SD_DUAL_PATH_BANDS = 256 };

/* These fill in the model's bands, graphs and tensors; check model->arena.failed. */
void sd_dual_path_build(sd_model *model, size_t bins);
void sd_postfilter_build(sd_model *model, size_t bins);
void sd_paper_mlp_build(sd_model *model, size_t bins);

void sd_dual_path_features(const sd_model *model, const float *power, size_t frames, float *input);
/* One frame's output as stems x bands masks, which sum to one over the stems. */
void sd_dual_path_masks(const sd_model *model, const float *output, float *masks);
void sd_dual_path_masks_backward(const sd_model *model, const float *masks,
                                 const float *mask_gradient, float *output_gradient);

/* One frame's input (IDLMA equations 24 and 25). Returns the norm that it was divided by. */
float sd_paper_mlp_features(const sd_model *model, const float *power, size_t frames, size_t frame,
                            float *input);

#endif
