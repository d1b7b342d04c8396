// REAL is float32 or float64. Only the latter needs the device's double precision.
#define float32 float
#define float64 double
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// How many steps of z = z * z + c stay within the circle of radius 2, for each pixel of a strip.
kernel void escape_time(REAL left, REAL top, REAL pitch, int first_row, int most,
                        global int* steps) {
  const int column = get_global_id(0);
  const int row = get_global_id(1);
  const REAL c_re = left + column * pitch;
  const REAL c_im = top - (first_row + row) * pitch;
  REAL re = c_re;
  REAL im = c_im;
  int step = 0;
  for (; step < most && re * re + im * im <= 4; ++step) {
    const REAL next_re = re * re - im * im + c_re;
    im = 2 * re * im + c_im;
    re = next_re;
  }
  steps[row * get_global_size(0) + column] = step;
}
