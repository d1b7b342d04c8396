// linalg and fit: a TEAM of work-items takes each problem. It is one work-item, or a whole group.
//
// They compute in Real, which may be wider than T. Where IS_TINY, loops are unrolled, so that a
// matrix lies in registers.

#pragma OPENCL FP_CONTRACT ON

#if IS_TINY
#define RANGE(i, from, to) _Pragma("unroll") for (int i = (from); i < (to); ++i)
#define DOWN(i, from) _Pragma("unroll") for (int i = (from)-1; i >= 0; --i)
#else
#define RANGE(i, from, to) for (Index i = (from); i < (to); ++i)
#define DOWN(i, from) for (Index i = (from)-1; i >= 0; --i)
#endif

// EACH shares a loop among the team, and EACH_CELL two.
#if TEAM == 1
#define MEMBER 0
#define MEET
#define EACH RANGE
#define EACH_CELL(i, top, bottom, j, left, right) RANGE(i, top, bottom) RANGE(j, left, right)
#define EACH_PROBLEM(problem) EACH_ITEM(problem) for (int once = problem < items; once; once = 0)
#else
#define MEMBER LOCAL_ID
#define MEET barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define EACH(i, from, to) for (Index i = (from) + MEMBER; i < (to); i += TEAM)
#define SIDE LESSER(TEAM, 16)
#define EACH_CELL(i, top, bottom, j, left, right)                       \
  for (Index i = (top) + MEMBER / SIDE; i < (bottom); i += TEAM / SIDE) \
    for (Index j = (left) + MEMBER % SIDE; j < (right); j += SIDE)
#define EACH_PROBLEM(problem) const Index problem = GROUP_ID;
#endif

// The sum over a run of `share` members, the same for each of them.
INLINE Real total_of(Real mine, int share, local Real* shared) {
#if TEAM > 1
  shared[MEMBER] = mine;
  MEET;
  mine = 0;
  for (int k = 0; k < share; ++k) mine += shared[MEMBER / share * share + k];
  MEET;
#endif
  return mine;
}

// ---- matrices ----
// Each matrix has ROOM Reals to work in, in the address space SPACE.

#if IS_GLOBAL
#define CLAIM_ROOM
#define ROOM_OF(problem) (scratch + (problem)*ROOM)
#else
#define CLAIM_ROOM SPACE Real room[ROOM];
#define ROOM_OF(problem) room
#endif

// ---- eliminate ----
// The matrix has the right-hand sides beside it. <flowrun/elimination.hpp> explains the test.

#define A(i, j) a[(i) * (N + WIDTH) + (j)]

INLINE bool is_singular(SPACE Real* a) {
  SPACE Real *const x = &A(N, 0), *const y = x + N;
  x[N - 1] = y[N - 1] = 1;
  const Real last = fabs(A(N - 1, N - 1));
  Real terms = last;
  bool found = last == 0;
  DOWN(k, N - 1) {
    Real right = 0, left = 0, largest_right = 0, largest_left = 0;
    RANGE(j, k + 1, N) {
      right -= A(k, j) * x[j];
      left -= A(j, k) * y[j];
      largest_right = fmax(largest_right, fabs(A(k, j) * x[j]));
      largest_left = fmax(largest_left, fabs(A(j, k) * y[j]));
    }
    Real taken = 0;
    RANGE(j, 0, k) taken = fmax(taken, fabs(A(k, j) * A(j, k)));
    found |= A(k, k) == 0 || fabs(A(k, k)) < taken * (4 * EPSILON);
    x[k] = right / A(k, k);
    y[k] = left;
    terms += largest_right * largest_left;
  }
  return found || last < terms * (4 * EPSILON / sqrt((Real)N));
}

KERNEL decompose(PARAMETERS, global Real* scratch) {
  CLAIM_ROOM
  EACH_PROBLEM(problem) {
    SPACE Real* const a = ROOM_OF(problem);
    EACH_CELL(i, 0, N, j, 0, N) A(i, j) = MATRIX[(problem * N + i) * N + j];
#if WIDTH > 0
    EACH_CELL(i, 0, N, j, 0, WIDTH) A(i, N + j) = SIDES[(problem * N + i) * WIDTH + j];
#endif
    MEET;
    Real determinant = 1;
    RANGE(k, 0, N) {
      Index best = k;
      Real pivot = A(k, k);
      RANGE(i, k + 1, N) if (fabs(A(i, k)) > fabs(pivot)) best = i, pivot = A(i, k);
      determinant *= best == k ? pivot : -pivot;
      MEET;
      // Registers have no addresses, so a tiny matrix looks at each row in turn.
      RANGE(i, IS_TINY ? k + 1 : best, IS_TINY ? N : best + 1) EACH(j, 0, N + WIDTH) {
        const Real upper = A(k, j), lower = A(i, j);
        A(k, j) = i == best ? lower : upper;
        A(i, j) = i == best ? upper : lower;
      }
      MEET;
      EACH(i, k + 1, N) A(i, k) /= pivot == 0 ? 1 : pivot;
      MEET;
      EACH_CELL(i, k + 1, N, j, k + 1, N + WIDTH) A(i, j) -= A(i, k) * A(k, j);
      MEET;
    }
#if WIDTH == 0
    if (MEMBER == 0) FIRST[problem] = determinant;
#else
    DOWN(k, N) {
      EACH(j, 0, WIDTH) FIRST[(problem * N + k) * WIDTH + j] = A(k, N + j) /= A(k, k);
      MEET;
      EACH_CELL(i, 0, k, j, N, N + WIDTH) A(i, j) -= A(i, k) * A(k, j);
      MEET;
    }
    if (MEMBER == 0) SECOND[problem] = is_singular(a);
#endif
  }
}

// ---- cholesky ----

KERNEL decompose(PARAMETERS, global Real* scratch) {
  CLAIM_ROOM
  EACH_PROBLEM(problem) {
    SPACE Real* const a = ROOM_OF(problem);
    EACH_CELL(i, 0, N, j, 0, N) a[j * N + i] = j <= i ? MATRIX[(problem * N + i) * N + j] : 0;
    MEET;
    bool fails = false;
    RANGE(k, 0, N) {
      fails |= a[k * N + k] <= 0;
      const Real root = sqrt(a[k * N + k]);
      MEET;
      EACH(i, k, N) a[k * N + i] = i == k ? root : a[k * N + i] / root;
      MEET;
      EACH_CELL(j, k + 1, N, i, j, N) a[j * N + i] -= a[k * N + i] * a[k * N + j];
      MEET;
    }
    EACH_CELL(i, 0, N, j, 0, N) FIRST[(problem * N + i) * N + j] = a[j * N + i];
    if (MEMBER == 0) SECOND[problem] = fails;
  }
}

// ---- rotate ----
// Jacobi's one-sided method rotates pairs of columns until all are orthogonal: they are then U S,
// and the same rotations have made V of the identity below them. A symmetric matrix is shifted
// until it is positive definite, when V holds its eigenvectors.

#define HEIGHT (ROWS + N)
#define COLUMN(j) (a + (j)*HEIGHT)
#define PAIRS ((N + 1) / 2)
#define NEGLIGIBLE (ROUNDOFF * ROUNDOFF / 256)  // the squared length of a column
#define GIVEN(i, j) given[IS_SVD || (j) <= (i) ? (i)*N + (j) : (j)*N + (i)]

// Whether it had to. SHARE members take each pair, and those without one have q >= N.
INLINE bool rotate_pair(SPACE Real* a, Index p, Index q, local Real* shared) {
  SPACE Real *const x = COLUMN(q < N ? p : 0), *const y = COLUMN(q < N ? q : 0);
  Real xx = 0, yy = 0, xy = 0;
  for (Index i = MEMBER % SHARE; q < N && i < ROWS; i += SHARE) {
    xx += x[i] * x[i], yy += y[i] * y[i], xy += x[i] * y[i];
  }
  xx = total_of(xx, SHARE, shared), yy = total_of(yy, SHARE, shared);
  xy = total_of(xy, SHARE, shared);
  const bool turns =
      fmin(xx, yy) >= NEGLIGIBLE && fabs(xy) > ROUNDOFF * sqrt((Real)ROWS) * sqrt(xx) * sqrt(yy);
  const Real zeta = turns ? (yy - xx) / (2 * xy) : 0;
  const Real tangent = copysign((Real)1, zeta) / (fabs(zeta) + sqrt(1 + zeta * zeta));
  const Real cosine = 1 / sqrt(1 + tangent * tangent);
  for (Index i = MEMBER % SHARE; turns && i < HEIGHT; i += SHARE) {
    const Real old = x[i];
    x[i] = cosine * (old - tangent * y[i]);
    y[i] = cosine * (y[i] + tangent * old);
  }
  return turns;
}

// In each round of a tournament, no two pairs have a column in common.
INLINE void orthogonalise(SPACE Real* a, local Real* shared) {
  const Index rounds = 2 * PAIRS - 1;
  for (int sweep = 0; sweep < 100; ++sweep) {
    Real turned = 0;
    for (Index round = 0; round < rounds; ++round) {
      for (Index first = 0; first < PAIRS; first += TEAM / SHARE) {
        const Index pair = first + MEMBER / SHARE;
        const Index p = (round + pair) % rounds;
        const Index q = pair >= PAIRS ? N : pair == 0 ? rounds : (round + rounds - pair) % rounds;
        if (rotate_pair(a, p, q, shared)) turned = 1;
      }
      MEET;
    }
    if (total_of(turned, TEAM, shared) == 0) return;
  }
}

#if IS_SVD && WIDTH > 0
// Fills the columns of U from `found` on with unit vectors that are orthogonal to those before.
INLINE void complete(global T* u, Index found, SPACE Real* room, local Real* shared) {
  SPACE Real *const covered = room, *const made = room + ROWS, *const overlaps = made + ROWS;
  if (found == WIDTH) return;
  EACH(i, 0, ROWS) {
    covered[i] = 0;
    RANGE(j, 0, found) covered[i] += (Real)u[i * WIDTH + j] * u[i * WIDTH + j];
  }
  MEET;
  RANGE(k, found, WIDTH) {
    Index least = 0;
    RANGE(i, 1, ROWS) if (covered[i] < covered[least]) least = i;
    EACH(i, 0, ROWS) made[i] = i == least;
    MEET;
    for (int again = 0; again < 2; ++again) {
      EACH(j, 0, k) {
        Real overlap = 0;
        RANGE(i, 0, ROWS) overlap += u[i * WIDTH + j] * made[i];
        overlaps[j] = overlap;
      }
      MEET;
      EACH(i, 0, ROWS) RANGE(j, 0, k) made[i] -= overlaps[j] * u[i * WIDTH + j];
      MEET;
    }
    Real squares = 0;
    EACH(i, 0, ROWS) squares += made[i] * made[i];
    squares = total_of(squares, TEAM, shared);
    EACH(i, 0, ROWS) {
      u[i * WIDTH + k] = made[i] / sqrt(squares);
      covered[i] += made[i] * made[i] / squares;
    }
    MEET;
  }
}
#endif

KERNEL decompose(PARAMETERS, global Real* scratch) {
  CLAIM_ROOM
  local Real shared[TEAM];
  EACH_PROBLEM(problem) {
    SPACE Real *const a = ROOM_OF(problem), *const values = COLUMN(N);
    global const T* const given = MATRIX + problem * ROWS * N;
    // The sum of the members' largest elements is of the right size, and NaN if any is.
    Real scale = 0, flaw = 0, squares = 0;
    EACH_CELL(i, 0, ROWS, j, 0, N)
    scale = fmax(scale, fabs((Real)GIVEN(i, j))), flaw += GIVEN(i, j) * 0;
    scale = total_of(scale / TEAM, TEAM, shared);
    scale = (scale == 0 ? 1 : scale) + total_of(flaw, TEAM, shared);
    EACH_CELL(i, 0, HEIGHT, j, 0, N) {
      COLUMN(j)[i] = i < ROWS ? GIVEN(i, j) / scale : i - ROWS == j;
      if (i < ROWS) squares += COLUMN(j)[i] * COLUMN(j)[i];
    }
    const Real shift = IS_SVD ? 0 : sqrt(total_of(squares, TEAM, shared)) * (Real)1.25f;
    if (!IS_SVD) EACH(j, 0, N) COLUMN(j)[j] += shift;
    MEET;
    orthogonalise(a, shared);

    // Rayleigh's quotient has none of the error that the shift brings.
    EACH(k, 0, N) {
      SPACE const Real* const v = COLUMN(k) + ROWS;
      Real sum = 0, length = 0;
      RANGE(i, 0, N) length += v[i] * v[i];
      RANGE(i, 0, ROWS) {
        Real row = 0;
        if (!IS_SVD) RANGE(j, 0, N) row += GIVEN(i, j) / scale * v[j];
        sum += IS_SVD ? COLUMN(k)[i] * COLUMN(k)[i] : row * v[i];
      }
      values[k] = IS_SVD ? sqrt(sum) : sum / length;
    }
    MEET;
    Real found = 0;
    EACH(k, 0, N) {
      SPACE const Real* const v = COLUMN(k) + ROWS;
      Index rank = 0;
      Real lean = 0 * scale;
      RANGE(j, 0, N) {
        const bool is_less = values[j]<values[k], is_greater = values[j]> values[k];
        rank += is_less || is_greater ? is_greater == IS_SVD : j < k;
        lean += v[j] / (j + (Real)M_PI_F);
      }
      const Real sign = (lean < 0 ? -1 : 1) + 0 * lean;
      FIRST[problem * N + rank] = values[k] * scale;
#if !IS_SVD
      RANGE(i, 0, N) SECOND[(problem * N + i) * N + rank] = sign * v[i];
#elif WIDTH > 0
      RANGE(i, 0, N) THIRD[(problem * N + rank) * N + i] = sign * v[i];
      RANGE(i, 0, ROWS)
      SECOND[(problem * ROWS + i) * WIDTH + rank] = sign * COLUMN(k)[i] / values[k];
      found += !(values[k] * values[k] < 2 * NEGLIGIBLE);
#endif
    }
#if IS_SVD && WIDTH > 0
    complete(SECOND + problem * ROWS * WIDTH, (Index)total_of(found, TEAM, shared), a, shared);
#endif
  }
}

// ---- fit ----
// Levenberg and Marquardt's search for N parameters, as <flowrun/reference/fit.hpp> explains it.
// The team shares the points, and each member takes the same steps.

#define PAIR(i, j) ((i) * ((i) + 1) / 2 + (j))
#define SUMS PAIR(N + 1, 0)
#define GRADIENT(i) search->sums[PAIR((i) + 1, 0)]
#define CURVATURE(i, j) search->sums[PAIR((i) + 1, (j) + 1)]

typedef struct {
  Real sums[SUMS], best[N], scales[N], factor[PAIR(N, 0)];
  global const T *lower, *upper;
} Search;

#if CPU
// A run of points at a time, and then each sum in vectors.
INLINE void add_points(PARAMETERS, Index problem, const T* trial, Real* sums) {
  Fetched fetched;
  RANGE(k, 0, N) VECTORISED(lane, LANES) fetched.filtered[k * LANES + lane] = trial[k];
  for (Index first = 0; first < COLUMNS; first += LANES) {
    const Place at = place(problem, 0, first, (int)LESSER(COLUMNS - first, LANES));
    Values values;
    fetch(ARGUMENTS, at, true, &fetched);
    compute(ARGUMENTS, at, &fetched, &values);
    EACH_LANE(lane, at) {
      ANY_ORDER
      const Real each[N + 1] = {VALUES};
      RANGE(i, 0, N + 1) RANGE(j, 0, i + 1) sums[PAIR(i, j)] += each[i] * each[j];
    }
  }
}
#else
INLINE void add_point(PARAMETERS, Index problem, Index point, const T* trial, Real* sums) {
  const Place at = place(problem, 0, point, 1);
  Fetched fetched;
  Values values;
  fetch(ARGUMENTS, at, true, &fetched);
  RANGE(k, 0, N) fetched.filtered[k] = trial[k];
  compute(ARGUMENTS, at, &fetched, &values);
  const Real each[N + 1] = {VALUES};
  RANGE(i, 0, N + 1) RANGE(j, 0, i + 1) sums[PAIR(i, j)] += each[i] * each[j];
}
#endif

INLINE Real noise_of(PARAMETERS, const Search* search) {
  Real size = COLUMNS;
  RANGE(i, 0, N) size += CURVATURE(i, i) * search->best[i] * search->best[i];
  const Real squares = search->sums[0];
  return EPSILON * (64 * squares + 8 * sqrt(squares * size / COLUMNS) + 16 * EPSILON * size);
}

INLINE bool factorise(Search* search, Real damping, bool holds) {
  bool has_rank = true;
  RANGE(i, 0, N) {
    const bool is_out = holds && (CURVATURE(i, i) == 0 ||
                                  (search->best[i] <= search->lower[i] && GRADIENT(i) > 0) ||
                                  (search->best[i] >= search->upper[i] && GRADIENT(i) < 0));
    Real rests[N];
    Real pivot =
        CURVATURE(i, i) + damping * (damping > EPSILON ? search->scales[i] : CURVATURE(i, i));
    RANGE(j, 0, i) {
      rests[j] = is_out ? 0 : CURVATURE(i, j);
      RANGE(k, 0, j) rests[j] -= rests[k] * search->factor[PAIR(j, k)];
      search->factor[PAIR(i, j)] = rests[j] * search->factor[PAIR(j, j)];
      pivot -= rests[j] * search->factor[PAIR(i, j)];
    }
    const Real least = 4 * EPSILON * CURVATURE(i, i);
    has_rank &= is_out || pivot > least;
    search->factor[PAIR(i, i)] = is_out ? 0 : 1 / fmax(pivot, least);
  }
  return has_rank;
}

INLINE void substitute(const Search* search, Real* x) {
  RANGE(i, 0, N) RANGE(j, 0, i) x[i] -= search->factor[PAIR(i, j)] * x[j];
  DOWN(i, N) {
    x[i] *= search->factor[PAIR(i, i)];
    RANGE(j, i + 1, N) x[i] -= search->factor[PAIR(j, i)] * x[j];
  }
}

INLINE Real propose(Search* search, Real damping, T* trial) {
  Real step[N], fall = 0;
  factorise(search, damping, true);
  RANGE(i, 0, N) step[i] = -GRADIENT(i);
  substitute(search, step);
  RANGE(i, 0, N) {
    fall +=
        step[i] * ((damping > EPSILON ? damping * search->scales[i] * step[i] : 0) - GRADIENT(i));
    trial[i] = fmin(fmax((T)(search->best[i] + step[i]), search->lower[i]), search->upper[i]);
  }
  return fall;
}

KERNEL fit(PARAMETERS) {
  local Real shared[TEAM];
  EACH_PROBLEM(problem) {
    global const T* const start = START + problem * 3 * N;
    Search state, *const search = &state;
    search->lower = start + N;
    search->upper = start + 2 * N;
    T trial[N];
    RANGE(i, 0, N) search->best[i] = trial[i] = start[i], search->scales[i] = 0;
    RANGE(k, 0, SUMS) search->sums[k] = INFINITY;
    Real damping = 1e-3f, growth = 2, promised = 0, noise = 0;
    bool is_last = false, is_over = false, has_converged = false;
    for (Index evaluations = 1; !is_over; ++evaluations) {
      Real sums[SUMS];
      RANGE(k, 0, SUMS) sums[k] = 0;
#if CPU
      add_points(ARGUMENTS, problem, trial, sums);
#else
      _Pragma("unroll 4") for (Index point = MEMBER; point < COLUMNS; point += TEAM) {
        add_point(ARGUMENTS, problem, point, trial, sums);
      }
#endif
      RANGE(k, 0, SUMS) sums[k] = total_of(sums[k], TEAM, shared);
      bool is_finite = true;
      RANGE(i, 0, N + 1) is_finite &= isfinite(sums[PAIR(i, i)]) != 0;
      bool loses_a_parameter = false, is_bounded = false;
      RANGE(i, 0, N) {
        loses_a_parameter |= sums[PAIR(i + 1, i + 1)] < 1e-6f * CURVATURE(i, i);
        is_bounded |= trial[i] <= search->lower[i] || trial[i] >= search->upper[i];
      }
      const bool is_usable =
          is_finite && (evaluations == 1 || is_last || is_bounded || !loses_a_parameter);
      const Real fall = search->sums[0] - sums[0];
      if (is_usable && fall > (is_last ? -noise : 0)) {
        const Real gain = 2 * fall / promised - 1;
        if (evaluations > 1) damping *= clamp(1 - gain * gain * gain, (Real)0.2f, (Real)2);
        growth = 2;
        RANGE(k, 0, SUMS) search->sums[k] = sums[k];
        RANGE(i, 0, N) {
          search->best[i] = trial[i];
          search->scales[i] = fmax(search->scales[i] / 2, CURVATURE(i, i));
        }
      } else {
        damping *= growth;
        growth *= 2;
      }
      has_converged = is_last;
      is_over = is_last || (evaluations == 1 && !is_finite);
      if (is_over) continue;
      noise = noise_of(ARGUMENTS, search);
      const Real remaining = propose(search, EPSILON, trial);
      is_last = remaining <= noise;
      if (is_last) continue;
      has_converged = damping > 1 / EPSILON && remaining <= 1000 * noise;
      is_over = damping > 1 / EPSILON || evaluations >= MOST_EVALUATIONS;
      damping = fmax(damping, EPSILON);
      promised = propose(search, damping, trial);
    }
    if (sizeof(T) == 4) has_converged &= factorise(search, 0, true);
    const bool has_rank = factorise(search, 0, false);
    if (MEMBER == 0) {
      SQUARES[problem] = has_converged ? search->sums[0] : NAN;
      RANGE(i, 0, N) {
        OPTIMUM[problem * N + i] = has_converged ? search->best[i] : NAN;
        Real row[N];
        RANGE(j, 0, N) row[j] = i == j;
        substitute(search, row);
        RANGE(j, 0, N) {
          INVERSE[(problem * N + i) * N + j] = !has_converged ? NAN : has_rank ? row[j] : INFINITY;
        }
      }
    }
  }
}
