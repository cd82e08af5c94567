/* One session's execution provider. */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include "support/options.h"

OrtStatus *create_provider(const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **ep);
void release_provider(OrtEp *ep);

#endif
