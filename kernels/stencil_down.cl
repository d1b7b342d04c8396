// A separable filter along the rows' axis alone, for a GPU. An item is a run of one column.

KERNEL stencil(PARAMETERS, global const T* restrict weights) {
  const Index bands = CEIL_DIV(ROWS, RUN);
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index strip = QUOTIENT(item, COLUMNS), column = item - strip * COLUMNS;
    const Index outer = OUTERS == 1 ? 0 : QUOTIENT(strip, bands),
                row = (strip - outer * bands) * RUN;
    T results[RUN];
    slide_down(ARGUMENTS, outer, row + ROW_FIRST, column, weights, results);
    finish_run(ARGUMENTS, outer, row, column, results);
  }
}
