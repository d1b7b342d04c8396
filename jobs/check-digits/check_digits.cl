kernel void append_check_digits(global const uint* numbers, global ulong* extended) {
  const size_t i = get_global_id(0);
  int odd = 0;   // d1 + d3 + d5 + d7 + d9
  int even = 0;  // d2 + d4 + d6 + d8
  uint rest = numbers[i];
  for (int place = 9; place >= 1; --place, rest /= 10) {
    if (place % 2 == 1) {
      odd += rest % 10;
    } else {
      even += rest % 10;
    }
  }
  // C's % keeps the sign of a negative number, so add a multiple of ten that outweighs `even`.
  const int tenth = (7 * odd - even + 40) % 10;
  const int eleventh = (odd + even + tenth) % 10;
  // Widen first. `numbers[i] * 100` would wrap around in 32 bits before it reached the ulong.
  extended[i] = (ulong)numbers[i] * 100 + tenth * 10 + eleventh;
}
