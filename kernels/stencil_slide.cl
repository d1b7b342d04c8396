// Slides a window of TAPS over a line, for RUN neighbouring results at once. Each element is loaded
// once and then stays in registers, however many taps there are.
//
// The function is NAME, and takes LINE first. LOAD(first, count, to) reads from that line.

INLINE void NAME(LINE, global const T* restrict weights, T* results) {
  T window[2 * RUN - 1];
  UNROLLED(i, RUN) results[i] = UNBLENDED;
  LOAD(0, RUN - 1, window);
  Index tap = 0;
  _Pragma("unroll 1") for (; tap + RUN <= TAPS; tap += RUN) {
    LOAD(tap + RUN - 1, RUN, window + RUN - 1);
    UNROLLED(t, RUN)
    UNROLLED(i, RUN) results[i] = blend(results[i], window[i + t], weights, tap + t);
    UNROLLED(i, RUN - 1) window[i] = window[i + RUN];
  }
  LOAD(tap + RUN - 1, TAPS % RUN, window + RUN - 1);
  UNROLLED(t, TAPS % RUN) UNROLLED(i, RUN) {
    results[i] = blend(results[i], window[i + t], weights, tap + t);
  }
}
