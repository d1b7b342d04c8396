// label: a union-find whose members are the runs within each word, and whose items are words.
//
// Until it is painted, the output holds at the start of each run the position of its parent within
// the image. A parent lies before its child, so the root of an object is its first element.

#define JOINS_IN_ROW (NEIGHBOURS >> 12 & 1)

// Of each word: its elements other than 0, those that start a run, and those that are roots.
#define WORDS                                                                            \
  global uint2 *restrict words, global uint *restrict roots, global uint *restrict tree, \
      Index word_count
#define FILLED x
#define STARTS y

typedef volatile global int* Parents;

// The start of the run that holds that column.
INLINE int run_at(global const uint2* line_words, int column) {
  return (column & ~31) + highest_bit(line_words[column >> 5].STARTS & bits_up_to(column & 31));
}

INLINE Index image_start(PARAMETERS, WordPlace at) {
  return QUOTIENT(at.line, DEPTH * ROWS) * IMAGE_SIZE;
}

KERNEL find_runs(PARAMETERS, WORDS) {
  EACH_ITEM(word) {
    if (word >= items) return;
    const WordPlace at = word_place(ARGUMENTS, word);
#if IS_MASK
    const uint filled = bits_of(INPUT + at.first, at.count), goes_on = filled << 1;
#else
    uint filled = 0, goes_on = 0;
    T before = 0;
    for (int bit = 0; bit < at.count; ++bit) {
      const T value = INPUT[at.first + bit];
      filled |= (uint)(value != 0) << bit;
      goes_on |= (uint)(value == before) << bit;
      before = value;
    }
#endif
    const uint starts = JOINS_IN_ROW ? filled & ~goes_on : filled;
    words[word] = (uint2)(filled, starts);
    const int position = at.first - image_start(ARGUMENTS, at);
    EACH_BIT(bit, starts) OUTPUT[at.first + bit] = position + bit;
  }
}

// Shortens the path on the way. Every ancestor is a valid parent, and the least is the best.
INLINE int root_of(Parents parents, int run) {
  int parent = PEEK(parents + run);
  while (parent != run) {
    const int grandparent = PEEK(parents + parent);
    if (grandparent == parent) return parent;
    atomic_min(parents + run, grandparent);
    run = parent;
    parent = grandparent;
  }
  return run;
}

INLINE void unite(Parents parents, int a, int b) {
  for (;;) {
    a = root_of(parents, a);
    b = root_of(parents, b);
    if (a == b) return;
    const int high = max(a, b), low = min(a, b);
    a = atomic_cmpxchg(parents + high, high, low);
    if (a == high) return;
    b = low;
  }
}

// The word's bits moved so that each column has that of the column `step` further on.
INLINE uint2 beside(PARAMETERS, global const uint2* word, int column, int step) {
  if (step < 0) return *word << 1 | (column > 0 ? word[-1] >> 31 : (uint2)0);
  if (step > 0) return *word >> 1 | (COLUMNS - column > 32 ? word[1] << 31 : (uint2)0);
  return *word;
}

INLINE void join_word(PARAMETERS, global const uint2* words, Index word) {
  const uint2 own = words[word];
  if (own.FILLED == 0) return;
  const WordPlace at = word_place(ARGUMENTS, word);
  const Index image = image_start(ARGUMENTS, at);
  const Parents parents = OUTPUT + image;
  global const uint2* const line_words = words + at.line * LINE_WORDS;
  const int line_start = at.first - at.column - image;
  if (JOINS_IN_ROW && (own.FILLED & beside(ARGUMENTS, words + word, at.column, -1).FILLED & 1) &&
      (IS_MASK || INPUT[at.first] == INPUT[at.first - 1])) {
    unite(parents, line_start + at.column, line_start + run_at(line_words, at.column - 1));
  }
  const int row = REMAINDER(at.line, ROWS);
  for (int way = 0; way < 4; ++way) {
    const int reach = NEIGHBOURS >> 3 * way & 7, down = way % 3 - 1;
    if (reach == 0 || row + down < 0 || row + down >= ROWS) continue;
    if (way < 3 && line_start < ROWS * COLUMNS) continue;
    const int lines = down - (way < 3 ? ROWS : 0);
    global const uint2* const other = words + word + lines * LINE_WORDS;
    for (int step = -1; step <= 1; ++step) {
      if ((reach >> (step + 1) & 1) == 0) continue;
      // Two runs first touch where one of them starts.
      const uint2 theirs = beside(ARGUMENTS, other, at.column, step);
      uint contacts = own.FILLED & theirs.FILLED & (own.STARTS | theirs.STARTS);
      if (IS_MASK && JOINS_IN_ROW && step != 0 && (reach & 2)) contacts &= ~other->FILLED;
      EACH_BIT(bit, contacts) {
        const Index position = at.first + bit;
        if (!IS_MASK && INPUT[position] != INPUT[position + lines * COLUMNS + step]) continue;
        const int column = at.column + bit;
        unite(
            parents, line_start + run_at(line_words, column),
            line_start + lines * COLUMNS + run_at(line_words + lines * LINE_WORDS, column + step));
      }
    }
  }
}

KERNEL join(PARAMETERS, WORDS) {
  EACH_ITEM(word) {
    if (word >= items) return;
    join_word(ARGUMENTS, words, word);
  }
}

// Makes each run's root its parent.
KERNEL flatten(PARAMETERS, WORDS) {
  EACH_ITEM(word) {
    if (word >= items) return;
    const WordPlace at = word_place(ARGUMENTS, word);
    const Index image = image_start(ARGUMENTS, at);
    const Parents parents = OUTPUT + image;
    uint found = 0;
    EACH_BIT(bit, words[word].STARTS) {
      const int run = at.first - image + bit, root = root_of(parents, run);
      if (root == run) found |= 1u << bit;
      if (PEEK(parents + run) != root) atomic_min(parents + run, root);
    }
    roots[word] = found;
    tree[word] = popcount(found);
  }
}

// Gives the other elements of each run the result at its start.
KERNEL paint(PARAMETERS, WORDS) {
  EACH_ITEM(item) {
    if (item >= items) return;
#if CPU
    const WordPlace at = word_place(ARGUMENTS, item);
    global int* const out = OUTPUT + at.first;
    const uint2 own = words[item];
    if (at.count == 32) {
      const uint16 bits = (uint16)1
                          << (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
      int16 low = 0, high = 0;
      EACH_BIT(bit, own.STARTS) {
        const uint onwards = own.FILLED >> bit << bit;
        low = select(low, (int16)out[bit], (bits & onwards) != 0);
        high = select(high, (int16)out[bit], (bits & onwards >> 16) != 0);
      }
      vstore16(low, 0, out);
      vstore16(high, 1, out);
    } else {
      for (int bit = 0; bit < at.count; ++bit) {
        out[bit] = own.FILLED >> bit & 1 ? out[highest_bit(own.STARTS & bits_up_to(bit))] : 0;
      }
    }
#else
    EACH_SPANNED(word, line, column, item) {
      global int* const out = OUTPUT + line * COLUMNS + (column & ~31);
      const uint2 own = words[word];
      const int bit = column & 31;
      if ((own.STARTS >> bit & 1) == 0) {
        out[bit] = own.FILLED >> bit & 1 ? out[highest_bit(own.STARTS & bits_up_to(bit))] : 0;
      }
    }
#endif
  }
}

// ---- numbers ----
// A root's number is how many roots come before it. The tree's first level has a count for each
// word, and each further one follows it with a count for every TREE_WIDTH of the one before.

// Turns the counts of one level into their sums since the last multiple of TREE_WIDTH.
KERNEL sum_level(PARAMETERS, WORDS, Index start, Index length) {
  EACH_ITEM(item) {
    if (item >= items) return;
    global uint* const counts = tree + start + item * TREE_WIDTH;
    const int count = LESSER(length - item * TREE_WIDTH, TREE_WIDTH);
    uint own[TREE_WIDTH], sum = 0;
    FOR(i, TREE_WIDTH) own[i] = i < count ? counts[i] : 0;
    FOR(i, TREE_WIDTH) {
      if (i < count) counts[i] = sum;
      sum += own[i];
    }
    tree[start + length + item] = sum;
  }
}

INLINE uint roots_before(global const uint* tree, Index length, Index word) {
  uint sum = 0;
  for (; word > 0; word = QUOTIENT(word, TREE_WIDTH)) {
    sum += tree[word];
    tree += length;
    length = CEIL_DIV(length, TREE_WIDTH);
  }
  return sum;
}

KERNEL number(PARAMETERS, WORDS) {
  EACH_ITEM(word) {
    if (word >= items) return;
    const uint starts = words[word].STARTS;
    if (starts != 0) {
      const WordPlace at = word_place(ARGUMENTS, word);
      const Index first_word = QUOTIENT(at.line, DEPTH * ROWS) * DEPTH * ROWS * LINE_WORDS;
      const uint in_other_images = roots_before(tree, word_count, first_word);
      EACH_BIT(bit, starts) {
        const int root = OUTPUT[at.first + bit];
        const int line = QUOTIENT(root, COLUMNS), column = root - line * COLUMNS;
        const Index root_word = first_word + line * LINE_WORDS + column / 32;
        OUTPUT[at.first + bit] = roots_before(tree, word_count, root_word) - in_other_images +
                                 popcount(roots[root_word] & bits_up_to(column & 31));
      }
    }
  }
}

// ---- marks ----
// In step 0 roots count their own marks, in step 1 the other runs add theirs, and in step 2 those
// take their root's sum.

KERNEL count_marks(PARAMETERS, WORDS, Index step) {
  EACH_ITEM(word) {
    if (word >= items) return;
    const uint2 own = words[word];
    const uint runs = step == 0 ? roots[word] : own.STARTS & ~roots[word];
    if (runs != 0) {
      const WordPlace at = word_place(ARGUMENTS, word);
      global int* const image = OUTPUT + image_start(ARGUMENTS, at);
      const uint marks = step == 2 ? 0 : bits_of(MARKS + at.first, at.count) & own.FILLED;
      EACH_BIT(bit, runs) {
        const uint later = own.STARTS & ~bits_up_to(bit);
        const int count = popcount((marks & ((later & -later) - 1)) >> bit);
        global int* const run = OUTPUT + at.first + bit;
        if (step == 0) *run = count;
        if (step == 1 && count != 0) atomic_add(image + *run, count);
        if (step == 2) *run = image[*run];
      }
    }
  }
}
