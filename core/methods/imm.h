#ifndef SD_METHOD_IMM_H
#define SD_METHOD_IMM_H

#include "stemd.h"

/* What method=imm refuses before it hears anything: other stems, and an empty pitch range. */
stemd_status sd_imm_check_options(const stemd_options *options, stemd_error *error);

#endif
