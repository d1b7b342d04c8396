/* Stands in for libjbig in the archive. The distributions link libtiff to that library, which is
 * under the GPL, for a compression of one-bit fax images. */

int jbg_dec_in(void) { return -1; } /* any value but 0 makes libtiff give up */
const char* jbg_strerror(void) { return "JBIG compression is not supported"; }

#define UNUSED_CALL(name) \
  long name(void) { return 0; }
UNUSED_CALL(jbg_dec_free)
UNUSED_CALL(jbg_dec_getimage)
UNUSED_CALL(jbg_dec_getsize)
UNUSED_CALL(jbg_dec_init)
UNUSED_CALL(jbg_enc_free)
UNUSED_CALL(jbg_enc_init)
UNUSED_CALL(jbg_enc_out)
UNUSED_CALL(jbg_newlen)
