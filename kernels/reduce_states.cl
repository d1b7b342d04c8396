// The states of all of a reduction's accumulators, as one value.
//
// EACH_ACCUMULATOR(DO) gives DO(number, type, value, is_masked, mask) for each, and EACH_RESULT(DO)
// gives DO(number, first or second, array) for each output.

#define DECLARE(n, Type, value, is_masked, mask) State_##n state_##n;
typedef struct {
  EACH_ACCUMULATOR(DECLARE)
} States;

INLINE States no_states(void) {
  States states;
#define START(n, Type, value, is_masked, mask) states.state_##n = nothing_##n();
  EACH_ACCUMULATOR(START)
  return states;
}

INLINE States merge_states(States a, States b) {
#define MERGE(n, Type, value, is_masked, mask) a.state_##n = merge_##n(a.state_##n, b.state_##n);
  EACH_ACCUMULATOR(MERGE)
  return a;
}

// Of the lanes from `first_lane` in every pack, batch.run of them in each.
INLINE States summarize(const Values* values, const Place* at, int first_lane, Batch batch) {
  States states;
#define SUMMARIZE(n, Type, value, is_masked, mask)                                   \
  {                                                                                  \
    Type gathered[BATCH];                                                            \
    uchar kept[BATCH];                                                               \
    UNROLLED(i, BATCH) {                                                             \
      const int pack = i / (BATCH / PACKS), lane = first_lane + i % (BATCH / PACKS); \
      gathered[i] = values[pack].value[lane];                                        \
      kept[i] = (CPU ? at[pack].count != 0 : lane < at[pack].count) &                \
                (!is_masked || values[pack].mask[lane] != 0);                        \
    }                                                                                \
    states.state_##n = summarize_##n(gathered, kept, batch);                         \
  }
#define SUMMARIZE_IN_PLACE(n, Type, value, is_masked, mask) \
  states.state_##n =                                        \
      summarize_##n(values->value, is_masked ? (const uchar*)values->mask : 0, batch);
#if CPU && PACKS == 1
  EACH_ACCUMULATOR(SUMMARIZE_IN_PLACE)
#else
  EACH_ACCUMULATOR(SUMMARIZE)
#endif
  return states;
}

INLINE void write_results(PARAMETERS, Index output, States states) {
#define WRITE(n, result, array) array[output] = result##_##n(states.state_##n);
  EACH_RESULT(WRITE)
}
