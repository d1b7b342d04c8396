// Very short segments, for a GPU: an item takes one through a sorting network in its registers.
//
// EACH_EXCHANGE(DO) gives the network, and EACH_RESULT(DO) gives DO(place, wire) for each result.

KERNEL sort(PARAMETERS) {
  EACH_ITEM(segment)
  if (segment >= items) return;
  const Index first = first_element(ARGUMENTS, segment);
  W keys[WIRES];
  UNROLLED(i, WIRES) keys[i] = key_of(INPUT[first + i * INNER]);
#define EXCHANGE(low, high)                               \
  {                                                       \
    const W a = keys[low], b = keys[high];                \
    keys[low] = LESSER(a, b), keys[high] = GREATER(a, b); \
  }
  EACH_EXCHANGE(EXCHANGE)
#define WRITE(place, wire) OUTPUT[first + place * INNER] = TYPED(from_key)(keys[wire]);
  EACH_RESULT(WRITE)
}
