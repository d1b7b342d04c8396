// distance: squared distances along each row, and then their least sums along each other axis.
//
// A Square is an int or a double, and NO_SQUARE says that there is no background.

INLINE Square square_of(int steps, double spacing) {
  const Square way = steps * (Square)spacing;
  return way * way;
}

// Of each word: its background, and the nearest column of background before and after it, or -1.
#define WORDS \
  global uint *restrict backgrounds, global int2 *restrict beyond, global Square *squares

KERNEL find_background(PARAMETERS, WORDS) {
  EACH_ITEM(word) {
    if (word >= items) return;
    const WordPlace at = word_place(ARGUMENTS, word);
    backgrounds[word] = ~bits_of(INPUT + at.first, at.count) & bits_up_to(at.count - 1);
  }
}

KERNEL link_words(PARAMETERS, WORDS) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index first = item / 2 * LINE_WORDS;
    const int side = item % 2;
    int nearest = -1;
    _Pragma("unroll 8") for (int done = 0; done < LINE_WORDS; ++done) {
      const int word = side == 0 ? done : LINE_WORDS - 1 - done;
      const uint bits = backgrounds[first + word];
      ((global int*)(beyond + first + word))[side] = nearest;
      if (bits != 0) nearest = 32 * word + (side == 0 ? highest_bit(bits) : lowest_bit(bits));
    }
  }
}

INLINE Square square_in_row(PARAMETERS, uint background, int2 nearest, int column) {
  const int bit = column & 31;
  const uint left = background << (31 - bit), right = background >> bit;
  const uint to_left = left != 0 ? clz(left) : nearest.x < 0 ? UINT_MAX : column - nearest.x;
  const uint to_right = right != 0      ? lowest_bit(right)
                        : nearest.y < 0 ? UINT_MAX
                                        : nearest.y - column;
  const uint steps = min(to_left, to_right);
  return steps == UINT_MAX ? NO_SQUARE : square_of(steps, COLUMN_SPACING);
}

KERNEL along_rows(PARAMETERS, WORDS) {
  EACH_ITEM(item) {
    if (item >= items) return;
#if CPU
    const WordPlace at = word_place(ARGUMENTS, item);
    const uint background = backgrounds[item];
    const int2 nearest = beyond[item];
    // Intel's compiler crashes on this loop unless it has whole vectors.
    Square all[32];
    FOR(bit, 32) all[bit] = square_in_row(ARGUMENTS, background, nearest, at.column + bit);
    FOR(bit, at.count) squares[at.first + bit] = all[bit];
#else
    EACH_SPANNED(word, line, column, item) {
      squares[line * COLUMNS + column] =
          square_in_row(ARGUMENTS, backgrounds[word], beyond[word], column);
    }
#endif
  }
}

// ---- across ----
// One axis of LENGTH places, which are INNER elements apart.
//
// The place that gives the least sum never falls as one goes along the axis. So it is found first
// for a few anchors, then for BRANCHES times as many, each of which searches only between those of
// the two anchors around it, and at last for all places. No search goes further than its best sum.

INLINE Square NAME(least_sum)(PARAMETERS, global const Square* restrict line, int own, int2 bounds,
                              int* found) {
  *found = -1;
  if (bounds.x < 0) return NO_SQUARE;
  // Rounding may have swapped two that are all but equal.
  const int low = min(bounds.x, bounds.y), high = max(bounds.x, bounds.y);
  int best = clamp(own, low, high);
  Square least = line[best * INNER] + square_of(best - own, SPACING);
  const int middle = best;
  for (int steps = 1; steps <= max(middle - low, high - middle) &&
                      square_of(abs(middle - own) + steps, SPACING) < least;
       steps += 2) {
    UNROLLED(i, 4) {
      const int place = clamp(middle + (i % 2 ? 1 : -1) * (steps + i / 2), low, high);
      const Square sum = line[place * INNER] + square_of(place - own, SPACING);
      best = sum < least ? place : best;
      least = LESSER(sum, least);
    }
  }
  if (least >= NO_SQUARE) return NO_SQUARE;
  *found = best;
  return least;
}

// What the anchors around `own` found. They are `gap` apart; `anchors` has every BRANCHES-th place.
INLINE int2 NAME(bounds)(PARAMETERS, global const int* anchors, int own, Index gap) {
  if (gap >= LENGTH) return (int2)(0, LENGTH - 1);
  const Index before = QUOTIENT(own, gap) * gap;
  return (int2)(anchors[before / BRANCHES * INNER],
                gap < LENGTH - before ? anchors[(before + gap) / BRANCHES * INNER] : LENGTH - 1);
}

#if CPU
#define Squares CONCAT(Square, 16)

// The widest bounds of SIDE lines that lie side by side.
INLINE int2 NAME(shared_bounds)(PARAMETERS, global const int* anchors, int own, Index gap) {
  int low = INT_MAX, high = 0;
  FOR(lane, SIDE) {
    const int2 bounds = NAME(bounds)(ARGUMENTS, anchors + lane, own, gap);
    low = min(low, bounds.x < 0 ? INT_MAX : min(bounds.x, bounds.y));
    high = max(high, max(bounds.x, bounds.y));
  }
  return (int2)(min(low, high), high);
}

// As least_sum, for those lines.
INLINE Squares NAME(least_sums)(PARAMETERS, global const Square* restrict lines, int own,
                                int2 bounds, int16* found) {
  const int low = bounds.x, high = bounds.y, middle = clamp(own, low, high);
  Squares least = vload16(0, lines + middle * INNER) + square_of(middle - own, SPACING);
  int16 best = middle;
  for (int steps = 1; steps <= max(middle - low, high - middle) &&
                      any(convert_int16(least > square_of(abs(middle - own) + steps, SPACING)));
       steps += 3) {
    UNROLLED(i, 6) {
      const int place = clamp(middle + (i % 2 ? 1 : -1) * (steps + i / 2), low, high);
      const Squares sum = vload16(0, lines + place * INNER) + square_of(place - own, SPACING);
      best = convert_int16(sum < least) ? (int16)place : best;
      least = LESSER(sum, least);
    }
  }
  *found = convert_int16(least < NO_SQUARE) ? best : (int16)-1;
  return LESSER(least, (Squares)NO_SQUARE);
}

// The results from one anchor to the next.
INLINE void NAME(spread_side_by_side)(PARAMETERS, global const Square* restrict from,
                                      global const int* restrict anchors, int first, Index start,
                                      global Square* restrict to) {
  const int2 bounds = NAME(shared_bounds)(ARGUMENTS, anchors, first, BRANCHES);
  for (int own = first; own < first + LESSER(LENGTH - first, BRANCHES); ++own) {
    int16 found;
    const Squares least = NAME(least_sums)(ARGUMENTS, from + start, own, bounds, &found);
#if IS_LAST
    double16 roots = convert_double16(least);
    if (any(least != 0)) roots = roots < NO_SQUARE ? sqrt(roots) : (double16)INFINITY;
    vstore16(roots, 0, OUTPUT + start + own * INNER);
#else
    vstore16(least, 0, to + start + own * INNER);
#endif
  }
}

// An item takes one anchor of SIDE lines.
KERNEL NAME(anchor)(PARAMETERS, global const Square* restrict from, global int* anchors,
                    Index stride) {
  EACH_ITEM(item) {
    const Index count = CEIL_DIV(LENGTH, stride), groups = CEIL_DIV(INNER, SIDE);
    const Index across = QUOTIENT(item, groups), outer = QUOTIENT(across, count);
    const Index inner = (item - across * groups) * SIDE;
    const int number = across - outer * count, own = number * stride;
    const Index gap = stride > (LENGTH - 1) / BRANCHES ? LENGTH : stride * BRANCHES;
    if (gap == LENGTH || number % BRANCHES != 0) {
      global int* const own_anchors = anchors + outer * CEIL_DIV(LENGTH, BRANCHES) * INNER + inner;
      global const Square* const lines = from + outer * LENGTH * INNER + inner;
      if (inner + SIDE <= INNER) {
        const int2 bounds = NAME(shared_bounds)(ARGUMENTS, own_anchors, own, gap);
        int16 found;
        NAME(least_sums)(ARGUMENTS, lines, own, bounds, &found);
        vstore16(found, 0, own_anchors + own / BRANCHES * INNER);
        continue;
      }
      FOR(lane, INNER - inner) {
        const int2 bounds = NAME(bounds)(ARGUMENTS, own_anchors + lane, own, gap);
        int found;
        NAME(least_sum)(ARGUMENTS, lines + lane, own, bounds, &found);
        own_anchors[own / BRANCHES * INNER + lane] = found;
      }
    }
  }
}
#else
KERNEL NAME(anchor)(PARAMETERS, global const Square* restrict from, global int* anchors,
                    Index stride) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index count = CEIL_DIV(LENGTH, stride), across = QUOTIENT(item, INNER);
    const Index outer = QUOTIENT(across, count), inner = item - across * INNER;
    const int number = across - outer * count, own = number * stride;
    const Index gap = stride > (LENGTH - 1) / BRANCHES ? LENGTH : stride * BRANCHES;
    if (gap == LENGTH || number % BRANCHES != 0) {
      global int* const own_anchors = anchors + outer * CEIL_DIV(LENGTH, BRANCHES) * INNER + inner;
      int found;
      NAME(least_sum)
      (ARGUMENTS, from + outer * LENGTH * INNER + inner, own,
       NAME(bounds)(ARGUMENTS, own_anchors, own, gap), &found);
      own_anchors[own / BRANCHES * INNER] = found;
    }
  }
}
#endif

// An item takes the places from one anchor to the next, of SIDE lines.
KERNEL NAME(spread)(PARAMETERS, global const Square* restrict from,
                    global const int* restrict anchors, global Square* restrict to) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index count = CEIL_DIV(LENGTH, BRANCHES), groups = CEIL_DIV(INNER, SIDE);
    const Index across = QUOTIENT(item, groups), outer = QUOTIENT(across, count);
    const Index inner = (item - across * groups) * SIDE, start = outer * LENGTH * INNER + inner;
    const int first = (across - outer * count) * BRANCHES;
    global const int* const own_anchors = anchors + outer * count * INNER + inner;
#if CPU
    if (inner + SIDE <= INNER) {
      NAME(spread_side_by_side)(ARGUMENTS, from, own_anchors, first, start, to);
      continue;
    }
#endif
    FOR(lane, CPU ? INNER - inner : 1) {
      const int2 bounds = NAME(bounds)(ARGUMENTS, own_anchors + lane, first, BRANCHES);
      for (int own = first; own < first + LESSER(LENGTH - first, BRANCHES); ++own) {
        int found;
        const Square least = NAME(least_sum)(ARGUMENTS, from + start + lane, own, bounds, &found);
#if IS_LAST
        OUTPUT[start + lane + own * INNER] = least == 0  ? 0
                                             : found < 0 ? INFINITY
                                                         : sqrt((double)least);
#else
        to[start + lane + own * INNER] = least;
#endif
      }
    }
  }
}
