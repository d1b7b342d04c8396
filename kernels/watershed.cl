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
// A priority flood of each image, with a binary heap.

typedef struct {
  ulong level;
  ulong order;  // the steps, and below them the position
} Cost;

INLINE bool is_less(Cost a, Cost b) {
  return (a.level < b.level) | ((a.level == b.level) & (a.order < b.order));
}

INLINE void rise(global Cost* heap, Index hole, Cost cost) {
  for (; hole > 0 && is_less(cost, heap[(hole - 1) / 2]); hole = (hole - 1) / 2) {
    heap[hole] = heap[(hole - 1) / 2];
  }
  heap[hole] = cost;
}

// `count` is what the heap holds afterwards.
INLINE Cost take_least(global Cost* heap, Index count) {
  const Cost least = heap[0];
  Index hole = 0;
  while (hole < count / 2) {
    const Index child = 2 * hole + 1 + is_less(heap[2 * hole + 2], heap[2 * hole + 1]);
    heap[hole] = heap[child];
    hole = child;
  }
  rise(heap, hole, heap[count]);
  return least;
}

KERNEL flood(PARAMETERS, global Cost* restrict heaps) {
  EACH_ITEM(image) {
    global const T* const heights = HEIGHTS + image * IMAGE_SIZE;
    global int* const labels = OUTPUT + image * IMAGE_SIZE;
    global Cost* const heap = heaps + image * IMAGE_SIZE;
    Index count = 0;
    for (Index position = 0; position < IMAGE_SIZE; ++position) {
      labels[position] = MARKERS[image * IMAGE_SIZE + position];
      const Cost cost = {heights[position], position};
      if (labels[position] != 0) rise(heap, count++, cost);
    }
    while (count > 0) {
      const Cost least = take_least(heap, --count);
      const Index position = (uint)least.order;
      const int3 at = coordinates_of(ARGUMENTS, position);
      EACH_NEIGHBOUR(other, at, position) {
        const ulong height = heights[other];
        if (labels[other] != 0 || height == HIGHEST) continue;
        labels[other] = labels[position];
        const ulong steps = height > least.level ? 0 : (least.order >> 32) + 1;
        const Cost cost = {max(height, least.level), steps << 32 | other};
        rise(heap, count++, cost);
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
