/* An optional extension for a device with memory of its own: host memory that `upload` and
 * `download` move at the full rate of the bus. The engine reads and writes streamed chunks there.
 * plugin.h's rules on growth, ownership and threads hold here too.
 */
#ifndef FLOWRUN_PINNED_H
#define FLOWRUN_PINNED_H

#include <flowrun/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The name to which `extension` answers with a flowrun_pinned_extension. */
#define FLOWRUN_PINNED_EXTENSION "pinned"

typedef struct flowrun_pinned_extension {
  uint32_t size;
  uint32_t reserved; /* zero */

  /* At a multiple of 128; any thread may read and write it. NULL where there is none to be had,
   * and the engine then uses ordinary memory. It is freed before its context is closed. */
  void* (*allocate)(flowrun_context* context, uint64_t bytes);
  void (*free)(flowrun_context* context, void* host);
} flowrun_pinned_extension;

#ifdef __cplusplus
}
#endif

#endif
