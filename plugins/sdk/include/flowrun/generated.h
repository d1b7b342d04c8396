/* An optional extension for a backend that compiles code for its primitives, which
 * `flowrun explain --source` prints. plugin.h's rules on growth, ownership and threads hold here
 * too.
 */
#ifndef FLOWRUN_GENERATED_H
#define FLOWRUN_GENERATED_H

#include <flowrun/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The name to which `extension` answers with a flowrun_generated_extension. */
#define FLOWRUN_GENERATED_EXTENSION "generated"

typedef struct flowrun_generated_extension {
  uint32_t size;
  uint32_t reserved; /* zero */

  /* Writes the code that `prepare` would compile to `code`, and nothing for "source". */
  flowrun_status (*write)(flowrun_context* context, const flowrun_primitive* primitive,
                          const flowrun_text* code, const flowrun_text* why);
} flowrun_generated_extension;

#ifdef __cplusplus
}
#endif

#endif
