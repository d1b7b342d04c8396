// The channels are alike, so the picture is just a row of bytes here.
kernel void correct(global const uchar* picture, float gamma, global uchar* corrected) {
  const size_t i = get_global_id(0);
  // _rte rounds to the nearest, where a plain cast would truncate; _sat clips to 0..255.
  corrected[i] = convert_uchar_sat_rte(255 * pow(picture[i] / 255.0f, gamma));
}
