/* Has the compiler check a function's arguments against C99's printf formats. */
#ifndef HALFK_FORMAT_H
#define HALFK_FORMAT_H

/* To MinGW's GCC, plain `printf` means Microsoft's old formats, which lack %zu. */
#if defined(__MINGW32__) && !defined(__clang__)
#define PRINTF_LIKE(position) __attribute__((format(gnu_printf, position, (position) + 1)))
#else
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#endif

#endif
