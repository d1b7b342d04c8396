// Copies rows between two pitches: a field into or out of an array of structs, or items into or out
// of their slots. All sizes are in units of the pointers' type. A work-item copies `share` of them.

#define COPY_ROWS(name, T)                                                                         \
  kernel void name(global T* to, ulong to_at, ulong to_pitch, global const T* from, ulong from_at, \
                   ulong from_pitch, ulong rows, ulong shares_in_row, ulong share) {               \
    const ulong row = get_global_id(0) / shares_in_row;                                            \
    if (row >= rows) return;                                                                       \
    const ulong first = (get_global_id(0) - row * shares_in_row) * share;                          \
    to += to_at + row * to_pitch + first;                                                          \
    from += from_at + row * from_pitch + first;                                                    \
    for (ulong k = 0; k < share; ++k) to[k] = from[k];                                             \
  }

COPY_ROWS(copy_bytes, uchar)
COPY_ROWS(copy_words, uint)
