// Passes an Exchanged, which is a whole number of words, between the work-items of a group.
// All of them take part in each call.

// What the work-item `source` holds. With `is_near`, both lie in one run of 32 work-items.
INLINE Exchanged NAME(from_item)(Exchanged mine, int source, bool is_near,
                                 local Exchanged* shared) {
#if NVIDIA
  if (is_near) {
    union {
      Exchanged whole;
      uint words[sizeof(Exchanged) / 4];
    } parts;
    parts.whole = mine;
    UNROLLED(i, sizeof(Exchanged) / 4) {
      asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;"
                   : "+r"(parts.words[i])
                   : "r"(source));
    }
    return parts.whole;
  }
#endif
  shared[LOCAL_ID] = mine;
  BARRIER;
  const Exchanged theirs = shared[source];
  BARRIER;
  return theirs;
}
