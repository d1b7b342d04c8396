/* The numerical primitives of the backend ABI: "fft", "linalg", "sosfilt", "fit", "peaks", "mend"
 * and "backproject". A backend that refuses the last gets a reduction in its place; one that
 * refuses another leaves its stage to the next backend.
 *
 * All compute in float32 or float64, may contract and reorder their arithmetic, and repeat bit for
 * bit on one device. Their programs have no checked instruction. In those programs FILTERED has an
 * immediate, which says which of several values it gives.
 */
#ifndef FLOWRUN_NUMERICS_H
#define FLOWRUN_NUMERICS_H

#include <flowrun/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- fft --------------------------------------------------------------------------------- */

#define FLOWRUN_FFT_LARGEST_FACTOR 31
#define FLOWRUN_FFT_LONGEST_REAL 8192

/* With n the length, and w = exp(-2 pi i / n). Nothing is scaled. A real length is even. */
typedef uint32_t flowrun_fft_kind;
enum {
  FLOWRUN_FFT_COMPLEX = 0,   /* y[k] = the sum of x[j] w^(j k) */
  FLOWRUN_FFT_FROM_REAL = 1, /* the same of a real x, for k up to n / 2 */
  /* Of x[0] to x[n / 2]: the real y[k] = the sum of x[j] w^(-j k), where x[n - j] is the conjugate
   * of x[j]. The imaginary parts of x[0] and x[n / 2] count as 0. */
  FLOWRUN_FFT_TO_REAL = 2
};

/* Transforms the values of `source` along one axis, then maps: `result` sees the real part as
 * FILTERED 0 and the imaginary part as FILTERED 1. The programs have the same extents but for
 * `axis`, where either may be short: missing x are 0, and missing y are not wanted. */
typedef struct flowrun_fft {
  uint32_t size;
  flowrun_fft_kind kind;
  const flowrun_program* source;
  const flowrun_program* result;
  const flowrun_store* stores;
  int64_t length; /* at least 2; no prime factor is above FLOWRUN_FFT_LARGEST_FACTOR */
  uint32_t store_count;
  uint32_t axis;
  uint32_t real;
  uint32_t imaginary; /* FLOWRUN_NONE for FROM_REAL */
} flowrun_fft;

/* ---- linalg ------------------------------------------------------------------------------ */

/* The outputs for each matrix A of n columns. A matrix with a NaN gives NaN, and no flag.
 *
 * Of v and -v, an eigenvector or a row of Vh is the one whose sum of v[i] / (i + pi) is positive.
 */
typedef uint32_t flowrun_linalg_kind;
enum {
  /* X [n, width] with A X = B, by elimination with partial pivoting; and a bool that is true where
   * a pivot is 0, or the last is no larger than its own rounding error. X is then unspecified. */
  FLOWRUN_LINALG_SOLVE = 0,
  FLOWRUN_LINALG_DET = 1, /* the determinant */
  /* The lower triangular L with L L' = A, of which only the lower triangle is read; and a bool that
   * is true where A is not positive definite. L is then unspecified. */
  FLOWRUN_LINALG_CHOLESKY = 2,
  /* Of the symmetric matrix with A's lower triangle: the eigenvalues [n] in ascending order, and
   * the orthonormal eigenvectors as the columns of [n, n]. */
  FLOWRUN_LINALG_EIGH = 3,
  /* With rows >= n: the singular values [n] in descending order; then, unless `width` is 0, U
   * [rows, width] and Vh [n, n]. `width` is n or rows, and U is orthonormal whatever A's rank. */
  FLOWRUN_LINALG_SVD = 4
};

/* Works on each of a batch of dense matrices. Only SVD takes one that is not square. */
typedef struct flowrun_linalg {
  uint32_t size;
  flowrun_linalg_kind kind;
  int64_t batch, rows, columns, width;
  uint32_t matrix_slot;
  uint32_t sides_slot;      /* B [batch, n, width], or FLOWRUN_NONE */
  uint32_t output_slots[3]; /* FLOWRUN_NONE where there are fewer */
} flowrun_linalg;

/* ---- sosfilt ----------------------------------------------------------------------------- */

/* Filters a dense [outer, length, inner] array along its middle axis, in float64 whatever its
 * dtype. Each section (b0, b1, b2, 1, a1, a2) in turn takes x to y and renews its states s and t:
 *   y = b0 x + s;  s = b1 x - a1 y + t;  t = b2 x - a2 y */
typedef struct flowrun_sosfilt {
  uint32_t size;
  uint32_t backward; /* not 0: from the last element to the first */
  int64_t outer, length, inner, sections;
  uint32_t input_slot, output_slot;
  uint32_t sections_slot;            /* float64 [sections, 6] */
  uint32_t initial_slot, final_slot; /* the states: float64 [outer, sections, 2, inner] */
} flowrun_sosfilt;

/* ---- fit --------------------------------------------------------------------------------- */

#define FLOWRUN_FIT_MOST_PARAMETERS 32

/* Least squares by Levenberg and Marquardt. The program's last axis runs over the points of one
 * fit, and the others over the fits. FILTERED k is that fit's parameter k. The residuals are scaled
 * so that their rounding errors are about the dtype's epsilon. */
typedef struct flowrun_fit {
  uint32_t size;
  uint32_t parameters;
  const flowrun_program* program;
  const uint32_t* values; /* the residual, then its derivative by each parameter */
  int64_t most_evaluations;
  uint32_t start_slot; /* [fits, 3, parameters]: the first guess, the lower and the upper bounds */
  /* [fits, parameters]: where the sum of squared residuals is least; NaN if that was not found. */
  uint32_t optimum_slot;
  /* [fits, parameters, parameters]: the inverse of J'J there; infinite if J lacks rank. */
  uint32_t inverse_slot;
  uint32_t squares_slot; /* [fits]: that sum */
} flowrun_fit;

/* ---- peaks ------------------------------------------------------------------------------- */

/* What scipy.signal.find_peaks knows of the peaks of a signal. The output has an element for each
 * of the signal's, and is 0 where there is no peak. */
typedef uint32_t flowrun_peaks_kind;
enum {
  /* int64: at the middle (rounded down) of each run of equal values between lesser ones, its size.
   */
  FLOWRUN_PEAKS_PLATEAUS = 0,
  /* bool: the peaks that remain when each in turn, from the highest and of equal ones from the
   * last, removes those that are nearer to it than `reach`. */
  FLOWRUN_PEAKS_SPACED = 1,
  /* The signal's dtype: the prominence, among the samples within `reach` of the peak. */
  FLOWRUN_PEAKS_PROMINENCES = 2,
  /* The signal's dtype: the width at `depth` times that prominence below the peak. */
  FLOWRUN_PEAKS_WIDTHS = 3
};

typedef struct flowrun_peaks {
  uint32_t size;
  flowrun_peaks_kind kind;
  int64_t length, reach;
  double depth;
  uint32_t signal_slot, output_slot;
  uint32_t peaks_slot; /* bool: which samples to take as peaks; FLOWRUN_NONE for PLATEAUS */
} flowrun_peaks;

/* ---- mend -------------------------------------------------------------------------------- */

/* Copies dense values, and puts in the place of a NaN at index i the sum of weights[k] *
 * source[i + k] over all indices k whose weight is not 0. A filter by FFT leaves to it the few
 * windows that need exact sums. */
typedef struct flowrun_mend {
  uint32_t size;
  uint32_t rank;
  const int64_t* extents;        /* of the values */
  const int64_t* source_extents; /* each is the values' extent + the weights' - 1 */
  uint32_t values_slot, source_slot, weights_slot, output_slot;
} flowrun_mend;

/* ---- backproject ------------------------------------------------------------------------- */

/* Pixel (i, j) of a slice is the sum over the angles of its projection at the position
 *   center + (j - side / 2) cosine - (i - side / 2) sine
 * where side / 2 is rounded down. Between samples a projection is linear, and it is 0 below
 * position 0 and above width - 1. */
typedef struct flowrun_backproject {
  uint32_t size;
  uint32_t nearest; /* not 0: the nearer sample, and of two the first */
  int64_t slices, angles, width, side;
  uint32_t projections_slot; /* [slices, angles, width + 1]; the last of a row has the weight 0 */
  uint32_t directions_slot;  /* [angles, 2]: the cosine and the sine */
  uint32_t centers_slot;     /* [slices] */
  uint32_t output_slot;      /* [slices, side, side] */
} flowrun_backproject;

#ifdef __cplusplus
}
#endif

#endif
