// What the combine_*.cl files share. Each is compiled once per accumulator, with T and COMBINE, and
// defines these under NAME(...):
//
//   State                            of some values; a whole number of words
//   nothing()                        of no values
//   summarize(values, kept, batch)   of a few values, but those where `kept`, if not null, is 0
//   merge(a, b)                      of both
//   first(state), second(state)      the results

#define SUM 0
#define PROD 1
#define MIN 2
#define MAX 3
#define ARGMIN 4
#define ARGMAX 5
#define MOMENTS 6
#define SCALED_MOMENTS 7

#define IS_KEPT(kept, i) ((kept) == 0 || (kept)[i] != 0)

// Where `count` values lie among the reduced axes: in runs of `run`, that start `leap` apart.
typedef struct {
  int count, run;
  Index first, leap;
} Batch;

INLINE Batch batch_of(int count, int run, Index first, Index leap) {
  const Batch batch = {count, run, first, leap};
  return batch;
}

INLINE Index place_in(Batch batch, uint i) {
  return batch.first + (Index)(i / batch.run) * batch.leap + (Index)(i % batch.run);
}
