// Slides a window of TAPS over a line, for RUN neighbouring results at once. Each element is loaded
// once and then stays in registers, however many taps there are.
//
// The function is NAME, and takes LINE first. LOAD(first, count, to) reads from that line.

INLINE void NAME(LINE, global const T* restrict weights, T* results) {
  const int first = (TAPS - 1) % STRIDE(TAPS) + 1;
  T window[RUN - 1 + STRIDE(TAPS)];
  UNROLLED(i, RUN) results[i] = UNBLENDED;
  LOAD(0, RUN - 1 + first, window);
  UNROLLED(t, first) UNROLLED(i, RUN) results[i] = blend(results[i], window[i + t], weights, t);
  UNROLLED(i, RUN - 1) window[i] = window[i + first];
  _Pragma("unroll 1") for (Index tap = first; tap < TAPS; tap += STRIDE(TAPS)) {
    LOAD(tap + RUN - 1, STRIDE(TAPS), window + RUN - 1);
    UNROLLED(t, STRIDE(TAPS)) {
      UNROLLED(i, RUN) results[i] = blend(results[i], window[i + t], weights, tap + t);
    }
    UNROLLED(i, RUN - 1) window[i] = window[i + STRIDE(TAPS)];
  }
}
