/* The primitive "product": a matrix product whose operands are programs, so that they need not be
 * stored first. For a backend that refuses it, the engine stores them and asks for "matmul".
 */
#ifndef FLOWRUN_PRODUCT_H
#define FLOWRUN_PRODUCT_H

#include <flowrun/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  /* Each right matrix is the transpose of the left one, so half of the results mirror the rest. */
  FLOWRUN_SYMMETRIC = 1
};

/* The output is [batch..., rows, columns]. Both values have its dtype, which is a float, and
 * neither program has a checked instruction. Sums may be contracted and reordered; their error does
 * not grow with the depth. */
typedef struct flowrun_product {
  uint32_t size;
  uint32_t flags;
  const flowrun_program* left;  /* over [batch..., rows, depth]; there may be no batch axis */
  const flowrun_program* right; /* over [batch..., depth, columns] */
  uint32_t left_value, right_value;
  uint32_t slot;
} flowrun_product;

#ifdef __cplusplus
}
#endif

#endif
