#include <halfk/halfk.h>

const char *halfk_version(void) { return HALFK_VERSION; }
