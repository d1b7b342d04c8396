// watershed: heights have the type T, whose HIGHEST is a wall.

// Runs what follows with the position of each neighbour of the element at (x, y, z) and `position`.
#define EACH_NEIGHBOUR(other, at, position)                                                        \
  UNROLLED(way, 27)                                                                                \
  if ((NEIGHBOURS >> way & 1) && (uint)(at).x + (way % 3 - 1) < (uint)COLUMNS &&                   \
      (uint)(at).y + (way / 3 % 3 - 1) < (uint)ROWS && (uint)(at).z + (way / 9 - 1) < (uint)DEPTH) \
    for (Index other =                                                                             \
                   (position) + ((way / 9 - 1) * ROWS + way / 3 % 3 - 1) * COLUMNS + way % 3 - 1,  \
               once = 1;                                                                           \
         once; once = 0)

INLINE int3 coordinates_of(PARAMETERS, Index position) {
  const Index line = QUOTIENT(position, COLUMNS), plane = QUOTIENT(line, ROWS);
  return (int3)(position - line * COLUMNS, line - plane * ROWS, REMAINDER(plane, DEPTH));
}

// ---- cpu ----
// An item sorts one image's elements by height, and lets the water rise through that list. What
// lies under the water waits in a second list, a step after another.

typedef struct {
  uint key, position;
} Cell;

// The states of an element. A submerged one lies below the water, which has not come yet. From
// REACHED on, they also tell by which way it came.
enum { DRY, SUBMERGED, WALL, MARKER, REACHED };

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

// A stable radix sort by key. The two lists may change places.
INLINE void sort_cells(global Cell** cells, global Cell** spare, Index count) {
  uint varying = 0;
  for (Index i = 0; i < count; ++i) varying |= (*cells)[i].key ^ (*cells)[0].key;
  while (varying != 0) {
    global Cell *const from = *cells, *const to = *spare;
    const int shift = lowest_bit(varying);
    uint starts[DIGITS], sum = 0;
    FOR(digit, DIGITS) starts[digit] = 0;
    for (Index i = 0; i < count; ++i) ++starts[(from[i].key >> shift) % DIGITS];
    FOR(digit, DIGITS) sum += starts[digit], starts[digit] = sum - starts[digit];
    for (Index i = 0; i < count; ++i) to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
    *cells = to, *spare = from;
    varying &= ~((DIGITS - 1u) << shift);
  }
}

INLINE Index step_of(PARAMETERS, int way) {
  return ((way / 9 - 1) * ROWS + way / 3 % 3 - 1) * COLUMNS + way % 3 - 1;
}

// Passes the labels of the cells from `start` to `end`, which have one cost, on to their
// neighbours. Appends those that were submerged, and gives the new end.
INLINE global Cell* flow(PARAMETERS, global Cell* start, global Cell* end, global uchar* states,
                         global int* labels) {
  for (global Cell* cell = start; cell != end; ++cell) {
    const Index position = cell->position;
    const int way = states[position] - REACHED;
    if (way >= 0) labels[position] = labels[position - step_of(ARGUMENTS, way)];
    // The key becomes the ways that stay within the image.
    const int3 at = coordinates_of(ARGUMENTS, position);
    cell->key = ~((at.x == 0) * 0111111111u | (at.x == COLUMNS - 1) * 0444444444u |
                  (at.y == 0) * 07007007u | (at.y == ROWS - 1) * 0700700700u | (at.z == 0) * 0777u |
                  (at.z == DEPTH - 1) * 0777000000u);
  }
  global Cell* last = end;
  // The earliest of an element's neighbours is the one whose step goes furthest.
  UNROLLED(back, 27) {
    const int way = 26 - back;
    for (global Cell* cell = start; (NEIGHBOURS >> way & 1) && cell != end; ++cell) {
      if ((cell->key >> way & 1) == 0) continue;
      const Index other = cell->position + step_of(ARGUMENTS, way);
      const uchar state = states[other];
      states[other] = max(state, (uchar)((state < WALL) * (REACHED + way)));
      if (state == SUBMERGED) last++->position = other;
    }
  }
  return last;
}

KERNEL flood(PARAMETERS, global Cell* restrict lists, global uchar* restrict all_states) {
  EACH_ITEM(image) {
    global const T* const heights = HEIGHTS + image * IMAGE_SIZE;
    global int* const labels = OUTPUT + image * IMAGE_SIZE;
    global uchar* const states = all_states + image * IMAGE_SIZE;
    global Cell *cells = lists + image * IMAGE_SIZE, *waiting = cells + items * IMAGE_SIZE;
    Index count = 0;
    for (Index position = 0; position < IMAGE_SIZE; ++position) {
      labels[position] = MARKERS[image * IMAGE_SIZE + position];
      states[position] = heights[position] == HIGHEST ? WALL : labels[position] != 0 ? MARKER : DRY;
      cells[count].key = heights[position], cells[count].position = position;
      count += heights[position] != HIGHEST;
    }
    sort_cells(&cells, &waiting, count);
    if (sizeof(T) == 8) {
      for (Index i = 0; i < count; ++i) cells[i].key = (ulong)heights[cells[i].position] >> 32;
      sort_cells(&cells, &waiting, count);
    }
    for (Index next = 0; next < count;) {
      global Cell *start = waiting, *end = waiting;
      const Cell first = cells[next];
      do {
        const Index position = cells[next].position;
        if (states[position] == DRY) {
          states[position] = SUBMERGED;
        } else {
          end++->position = position;
        }
      } while (++next < count && cells[next].key == first.key &&
               (sizeof(T) == 4 || heights[cells[next].position] == heights[first.position]));
      while (start != end) {
        global Cell* const last = flow(ARGUMENTS, start, end, states, labels);
        start = end, end = last;
      }
    }
  }
}

// ---- gpu ----
// The flood's costs are the one fixed point of lowering each element's from its neighbours', in any
// order: first the levels, and then the steps. An element takes the label of its cheapest
// neighbour.
//
// A group lowers a tile of TILE_DEPTH by TILE_ROWS by TILE_COLUMNS until it is at rest. `due` has
// the last round in which each tile must run, after a first word with the last such of all.

#define COSTS volatile global T *levels, volatile global uint *steps
#define UNREACHED UINT_MAX

KERNEL start_levels(PARAMETERS, COSTS) {
  EACH_ITEM(position) {
    if (position < items) levels[position] = MARKERS[position] != 0 ? HEIGHTS[position] : HIGHEST;
  }
}

KERNEL start_steps(PARAMETERS, COSTS) {
  EACH_ITEM(position) {
    if (position >= items) return;
    const int3 at = coordinates_of(ARGUMENTS, position);
    const T level = levels[position];
    bool is_first = MARKERS[position] != 0;
    if (level != HIGHEST) EACH_NEIGHBOUR(other, at, position) is_first |= levels[other] < level;
    steps[position] = is_first ? 0 : UNREACHED;
  }
}

// Whether it did lower the element's level, or its steps.
INLINE bool lower(PARAMETERS, COSTS, int3 at, Index position, bool of_steps) {
  const T level = PEEK(levels + position);
  if (of_steps) {
    const uint own = PEEK(steps + position);
    if (own <= 1 || level == HIGHEST) return false;
    uint least = own - 1;
    EACH_NEIGHBOUR(other, at, position) {
      if (PEEK(levels + other) == level) least = min(least, PEEK(steps + other));
    }
    if (least + 1 < own) POKE(steps + position, least + 1);
    return least + 1 < own;
  }
  const T height = HEIGHTS[position];
  if (level == height) return false;
  T least = level;
  EACH_NEIGHBOUR(other, at, position) least = min(least, PEEK(levels + other));
  if (least < level) POKE(levels + position, max(least, height));
  return least < level;
}

KERNEL relax(PARAMETERS, COSTS, volatile global int* due, Index round, Index of_steps) {
  local int is_due, changes;
  if (LOCAL_ID == 0) is_due = PEEK(due + 1 + GROUP_ID) >= round, changes = 0;
  BARRIER;
  const int3 sides = (int3)(TILE_COLUMNS, TILE_ROWS, TILE_DEPTH),
             size = (int3)(COLUMNS, ROWS, DEPTH);
  const int3 tiles = (size - 1) / sides + 1;
  const Index band = QUOTIENT(GROUP_ID, tiles.x), slab = QUOTIENT(band, tiles.y);
  const Index image = QUOTIENT(slab, tiles.z);
  const int3 tile =
      (int3)(GROUP_ID - band * tiles.x, band - slab * tiles.y, slab - image * tiles.z);
  const int3 at =
      tile * sides + (int3)(LOCAL_ID % TILE_COLUMNS, LOCAL_ID / TILE_COLUMNS % TILE_ROWS,
                            LOCAL_ID / TILE_COLUMNS / TILE_ROWS);
  const bool is_inside = at.x < size.x && at.y < size.y && at.z < size.z;
  const Index position = ((image * DEPTH + at.z) * ROWS + at.y) * COLUMNS + at.x;

  int turns = 0;
  for (bool goes_on = is_due; goes_on;) {
    ++turns;
    if (is_inside && lower(ARGUMENTS, levels, steps, at, position, of_steps)) {
      POKE((volatile local int*)&changes, turns);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    goes_on = changes == turns;
    BARRIER;
  }
  if (turns <= 1) return;
  SHARED(way, 27) {
    const int3 step = (int3)(way % 3, way / 3 % 3, way / 9) - 1, other = tile + step;
    if (way == 13) {
      POKE(due, round + 1);
    } else if (other.x >= 0 && other.y >= 0 && other.z >= 0 && other.x < tiles.x &&
               other.y < tiles.y && other.z < tiles.z) {
      POKE(due + 1 + GROUP_ID + (step.z * tiles.y + step.y) * tiles.x + step.x, round + 1);
    }
  }
}

// A marker is its own source, and so is what the flood does not reach.
KERNEL find_sources(PARAMETERS, COSTS, global int* restrict sources) {
  EACH_ITEM(position) {
    if (position >= items) return;
    const int3 at = coordinates_of(ARGUMENTS, position);
    Index source = position;
    T level = levels[position];
    if (MARKERS[position] == 0 && level != HIGHEST) {
      uint least = steps[position];
      EACH_NEIGHBOUR(other, at, position) {
        const T its_level = levels[other];
        if (its_level > level || (its_level == level && steps[other] >= least)) continue;
        level = its_level, least = steps[other], source = other;
      }
    }
    sources[position] = source - QUOTIENT(position, IMAGE_SIZE) * IMAGE_SIZE;
  }
}

KERNEL follow_sources(PARAMETERS, volatile global int* sources) {
  EACH_ITEM(position) {
    if (position >= items) return;
    const Index image = QUOTIENT(position, IMAGE_SIZE) * IMAGE_SIZE;
    int source = PEEK(sources + position);
    for (int next; (next = PEEK(sources + image + source)) != source; source = next) {
      POKE(sources + position, next);
    }
    OUTPUT[position] = MARKERS[image + source];
  }
}
