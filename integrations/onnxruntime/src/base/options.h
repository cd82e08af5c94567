/* The provider's options. */
#ifndef PROVIDER_OPTIONS_H
#define PROVIDER_OPTIONS_H

#include "base/failure.h"

struct options {
    halfk_precision precision;
    bool fp32_as_fp16;
    bool take_all;  /* even what would run more slowly */
    size_t threads; /* the most to use */
};

struct options default_options(void);

/* Fails on a wrong name or text. */
void set_option(struct options *options, const char *name, const char *text);

#endif
