/* The primitive "batched_scatter": many scatters in one launch, each with bins of its own. For a
 * backend that refuses it, the engine asks for a "scatter" of each item.
 */
#ifndef FLOWRUN_BATCHED_SCATTER_H
#define FLOWRUN_BATCHED_SCATTER_H

#include <flowrun/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The first axes of the scatter's program run over the items, and at least one more follows. The
 * output is [items..., length]. */
typedef struct flowrun_batched_scatter {
  uint32_t size;
  uint32_t batch_rank; /* how many axes those are; may be 0 */
  const flowrun_scatter* scatter;
} flowrun_batched_scatter;

#ifdef __cplusplus
}
#endif

#endif
