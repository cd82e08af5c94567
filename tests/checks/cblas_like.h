/* What matters here of a cblas.h: its guard, and its names for the transposes. */
#ifndef CBLAS_H
#define CBLAS_H

typedef enum CBLAS_TRANSPOSE { CblasNoTrans = 111, CblasTrans, CblasConjTrans } CBLAS_TRANSPOSE;

#endif
